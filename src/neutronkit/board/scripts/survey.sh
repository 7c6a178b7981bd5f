# Print what a board's own files say about it, as lines of KEY VALUE. It changes nothing.
#
#   survey.sh ROOT OUR_DELEGATE UPDATE_STATE
LC_ALL=C
export LC_ALL
root=$1

first_line() { if [ -r "$2" ]; then echo "$1 $(head -n 1 "$2")"; fi; }

# KEY PATTERN PATH...: where a component's files really are, and the versions written in them.
component() {
  key=$1 pattern=$2
  shift 2
  for path in "$@"; do
    [ -f "$path" ] || continue
    echo "$key.path $(readlink -f "$path")"
    tr '\000' '\n' <"$path" | grep -aoE "$pattern" | sed "s/^/$key.version /"
  done
}

echo "root $(readlink -f "$root/")"
echo "machine $(uname -m)"
first_line soc "$root/sys/devices/soc0/soc_id"
for path in "$root"/lib/modules/*; do # for an image that is not running
  if [ -d "$path" ] && [ ! -r "$root/proc/sys/kernel/osrelease" ]; then echo "kernel ${path##*/}"; fi
done
first_line kernel "$root/proc/sys/kernel/osrelease"
if [ -r "$root/etc/os-release" ]; then sed -n 's/^PRETTY_NAME=/system /p' "$root/etc/os-release"; fi
if [ -e "$root/dev/neutron0" ]; then echo "device /dev/neutron0"; fi

sdk='[0-9]+\.[0-9]+\.[0-9]+[-+]0[xX][0-9a-fA-F]+'
component firmware "$sdk" "$root/lib/firmware/NeutronFirmware.elf"
component driver "$sdk" "$root/usr/lib/libNeutronDriver.so" "$root/lib/libNeutronDriver.so"
component delegate "$sdk" "$root/usr/lib/libneutron_delegate.so" "$root/lib/libneutron_delegate.so"
component ours 'neutronkit runtime [^ ]+ format [0-9]+' "$2"

# The last one that is found is used.
[ -n "$root" ] || on_path=$(command -v benchmark_model)
for path in "${on_path:-}" "$root"/usr/bin/tensorflow-lite-*/examples/benchmark_model; do
  if [ -x "$path" ]; then echo "benchmark $path"; fi
done
for path in "$3"/installing "$3"/restoring; do
  if [ -d "$path" ]; then echo "interrupted ${path##*/}"; fi
done
for path in "$3"/backup.*; do
  if [ -d "$path" ]; then echo "backup $path"; fi
done
