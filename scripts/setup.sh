# Sourced by `demo` and `test`: what both need on a fresh machine.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# need TEST PACKAGE: install a Debian package unless the shell command TEST succeeds.
need() {
    if eval "$1" >/dev/null 2>&1; then return; fi
    if ! command -v apt-get >/dev/null; then
        echo "Install $2 with your package manager, then run this again." >&2
        exit 1
    fi
    local root=
    [ "$(id -u)" = 0 ] || root=sudo
    echo "Installing $2" >&2
    $root apt-get update -qq
    $root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$2" >/dev/null
}

# environment FOLDER PIP-ARGUMENT...: make a virtual environment, fill it, and put it on PATH.
environment() {
    [ -x "$1/bin/pip" ] || python3 -m venv "$1"
    "$1/bin/pip" install -q 'pip>=25.1'
    "$1/bin/pip" install "${@:2}"
    PATH=$PWD/$1/bin:$PATH
}

need 'command -v python3' python3
if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 15))'; then
    echo "sai needs Python 3.15 or later, and python3 is $(python3 -V)." >&2
    exit 1
fi
need 'python3 -c "import ensurepip"' python3-venv
[ "$(uname)" = Darwin ] || need 'command -v bwrap' bubblewrap
