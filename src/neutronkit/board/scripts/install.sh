# Replace a set of files all together or not at all. POSIX sh and BusyBox are enough.
#
#   install.sh STATE update     replace the files and keep a backup; a tar archive is on stdin
#   install.sh STATE copy       the same, without a backup
#   install.sh STATE recover    only finish what an interrupted run began
#   install.sh STATE rollback   undo the latest update, finished or not
#
# A set is a folder that holds, for each file N, N.new, N.path (its destination) and N.old (what was
# there, if anything), and SHA256SUMS. Without N.new, the destination is removed. The set's name in
# STATE is its status, and changes atomically:
#
#   upload.PID -> incoming -> installing -> backup.1, backup.2, ... -> restoring -> discarded
#
# Destinations change only while a set is installing or restoring, and both steps can be repeated.
set -eu
trap '' HUP PIPE # a lost connection must not stop us halfway
state=$1
action=$2

say() { echo "$@" || true; }
fail() { say "$@" >&2; exit 1; }

lock() {
  exec 9>"$state/lock"
  if command -v flock >/dev/null; then flock 9; fi
}

discard() {
  rm -rf "$state/discarded"
  if [ -d "$1" ]; then mv "$1" "$state/discarded"; fi
  rm -rf "$state/discarded"
}

backup_count() {
  count=0
  while [ -d "$state/backup.$((count + 1))" ]; do count=$((count + 1)); done
  echo "$count"
}

# Make every destination of set $1 equal to its N.$2, or absent if there is no such file.
apply() {
  for entry in "$1"/*.path; do
    path=$(cat "$entry") wanted=${entry%.path}.$2
    rm -f "$path.neutronkit"
    if [ -f "$wanted" ] && ! cmp -s "$wanted" "$path"; then
      mkdir -p "${path%/*}" && cp -p "$wanted" "$path.neutronkit" || return 1
    fi
  done
  sync
  for entry in "$1"/*.path; do
    path=$(cat "$entry") wanted=${entry%.path}.$2
    if [ -f "$path.neutronkit" ]; then mv -f "$path.neutronkit" "$path" || return 1; fi
    if [ -f "$wanted" ]; then cmp -s "$wanted" "$path"; else rm -f "$path"; fi || return 1
  done
  sync
}

finish_restoring() {
  apply "$state/restoring" old || fail "Cannot restore the files in $state/restoring."
  paths=$(for entry in "$state"/restoring/*.path; do cat "$entry"; echo; done)
  discard "$state/restoring"
  say "$paths" | sed 's/^/restored /' || true
}

finish_installing() {
  if ! apply "$state/installing" new; then
    mv "$state/installing" "$state/restoring"
    finish_restoring
    fail "The files could not be replaced, so the old ones stay. Check space and permissions."
  fi
  if [ -f "$state/installing/keep" ]; then
    mv "$state/installing" "$state/backup.$(($(backup_count) + 1))"
  else
    discard "$state/installing"
  fi
}

recover() {
  if [ -d "$state/restoring" ]; then finish_restoring; say recovered rollback; fi
  if [ -d "$state/installing" ]; then finish_installing; say recovered update; fi
}

# The lock is let go meanwhile: after a pulled cable, this can wait for hours.
receive() {
  rm -rf "$state"/upload.*
  discard "$state/incoming"
  upload=$state/upload.$$
  mkdir "$upload"
  exec 9>&-
  (cd "$upload" && tar -xmof -) || true # the checksums decide
  lock
  if ! (cd "$upload" && sha256sum -c SHA256SUMS >/dev/null); then
    rm -rf "$upload"
    fail "The upload is incomplete or fails its checksums, so nothing was changed. Check space."
  fi
  discard "$state/incoming"
  mv "$upload" "$state/incoming"
}

back_up_and_install() {
  changed=no
  for entry in "$state"/incoming/*.path; do
    path=$(cat "$entry")
    if [ -d "$path" ]; then fail "$path is a folder, so nothing was changed. Move it away."; fi
    if [ -f "$path" ]; then
      cp -p "$path" "${entry%.path}.old" && cmp -s "$path" "${entry%.path}.old" ||
        fail "Cannot back up $path, so nothing was changed. Check space and permissions."
    fi
    if [ -f "$path" ] || [ -f "${entry%.path}.new" ]; then
      cmp -s "$path" "${entry%.path}.new" || changed=yes
    fi
  done
  if [ "$changed" = no ]; then
    # A repeated update must not bury the real backup under a copy of the new files.
    discard "$state/incoming"
    say unchanged
    return
  fi
  if [ "$action" = update ]; then : >"$state/incoming/keep"; fi
  sync
  mv "$state/incoming" "$state/installing"
  finish_installing
}

roll_back() {
  if [ -d "$state/installing" ]; then
    mv "$state/installing" "$state/restoring"
  elif [ ! -d "$state/restoring" ]; then
    latest=$state/backup.$(backup_count)
    [ -d "$latest" ] || return 0
    mv "$latest" "$state/restoring"
  fi
  finish_restoring
}

case $action in recover | rollback) [ -d "$state" ] || exit 0 ;; esac
mkdir -p "$state" && [ -w "$state" ] ||
  fail "Cannot write to $state. Log in as root, or choose another --prefix for models."
lock
case $action in
  update | copy) recover; receive; recover; back_up_and_install ;;
  recover) recover ;;
  rollback) roll_back ;;
esac
