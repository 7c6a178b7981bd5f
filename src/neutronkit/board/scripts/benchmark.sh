# Run the board's benchmark_model. On stdin is a tar archive of model.tflite and any input files.
#
#   benchmark.sh PROGRAM FLAG...
set -eu
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
trap 'exit 1' HUP PIPE TERM

# The program runs among its files, but a relative path to the delegate starts here.
for word; do
  shift
  case $word in --external_delegate_path=./*) word=--external_delegate_path=$PWD/${word#*=} ;; esac
  set -- "$@" "$word"
done
cd "$folder"

tar -xmof - || true # the checksums decide
if ! sha256sum -c SHA256SUMS >/dev/null; then
  echo "The model arrived damaged. Check the space in $folder." >&2
  exit 1
fi

status=0
"$@" "--graph=$folder/model.tflite" >log 2>&1 || status=$?
if [ "$status" -ne 0 ]; then
  tail -n 3 log >&2
  echo "The board's benchmark_model failed with status $status. Run neutronkit doctor on it." >&2
  exit 1
fi
cat log
if [ -f outputs.bin ]; then
  printf '\nneutronkit: the outputs follow\n'
  cat outputs.bin
fi
