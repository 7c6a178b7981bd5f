# Start the board's Python on a program, which then has this script's stdin and stdout.
#
#   run.sh ROOT LINE...      The program comes in lines, as an argument holds no line break.
python=$1/usr/bin/python3
shift
[ -x "$python" ] || python=$(command -v python3) || {
  echo "The board has no python3. Use an image with eIQ, such as imx-image-full." >&2
  exit 1
}
status=0
"$python" -c "$(printf '%s\n' "$@")" || status=$?
if [ "$status" -eq 142 ]; then
  echo "The model hangs on the board. Look for neutron in dmesg, and reboot it." >&2
elif [ "$status" -gt 128 ]; then
  echo "The model crashed the board's Python, with signal $((status - 128))." >&2
fi
[ "$status" -eq 0 ]
