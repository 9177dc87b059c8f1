#!/bin/sh
# Installs the system packages that the tests need, on Debian or Ubuntu. Elsewhere it names them.
# The argument is the Python that the virtual environment is made with.
set -eu
python=${1:-python3}

loads() { "$python" -c 'import ctypes, sys; ctypes.CDLL(sys.argv[1])' "$1" 2>/dev/null; }
packages='' things=''
lacks() { packages="$packages $1" things="$things, $2"; }

"$python" -c 'import ensurepip' 2>/dev/null ||
  lacks "$("$python" -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])')" "Python's venv"
loads libOSMesa.so.8 || lacks libosmesa6 OSMesa
loads libEGL.so.1 || lacks libegl1 EGL
loads libGL.so.1 || lacks libgl1 OpenGL
[ -n "$(find /usr/lib /usr/lib64 -maxdepth 3 -name swrast_dri.so 2>/dev/null)" ] ||
  lacks libgl1-mesa-dri "Mesa's software driver"
command -v g++ >/dev/null || lacks g++ "a C++ compiler"
command -v Xvfb >/dev/null || lacks xvfb Xvfb
command -v xdotool >/dev/null || lacks xdotool xdotool
[ -n "$packages" ] || exit 0

if ! command -v apt-get >/dev/null; then
  echo "The tests need Linux with these, which are missing: ${things#, }." >&2
  echo "Install them with your package manager. On Debian they are:$packages" >&2
  exit 1
fi
as_root=''
if [ "$(id -u)" != 0 ]; then
  command -v sudo >/dev/null || { echo "As root, run: apt-get install$packages" >&2; exit 1; }
  as_root=sudo
fi
echo "Installing$packages"
$as_root apt-get update -qq
# shellcheck disable=SC2086
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $packages
