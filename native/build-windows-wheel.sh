#!/usr/bin/env bash
# Cross-compile a wheel for 64-bit Windows, which then installs without a compiler.
# Usage: native/build-windows-wheel.sh [FOLDER]
# It needs Debian's g++-mingw-w64-x86-64-posix, and `pip install build wheel`.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
out=${1:-dist}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Linked statically, the libraries need none of MinGW's own.
export CC=x86_64-w64-mingw32-gcc-posix CXX=x86_64-w64-mingw32-g++-posix
export CMAKE_ARGS="${CMAKE_ARGS:-} -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_SYSTEM_PROCESSOR=AMD64 \
-DCMAKE_SHARED_LINKER_FLAGS=-static -DCMAKE_STRIP=$(command -v x86_64-w64-mingw32-strip)"
NEUTRONKIT_REQUIRE_EXECUTOR=1 python3 -m build --wheel --outdir "$work" "$checkout"
python3 -m wheel tags --remove --platform-tag win_amd64 "$work"/*.whl
mkdir -p "$out"
mv "$work"/*.whl "$out"
