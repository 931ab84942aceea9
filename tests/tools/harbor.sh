#!/bin/sh
# Installs Harbor, whose validator checks our trajectories, into .tools/harbor.
# It needs Python 3.12 or later, so it gets an environment of its own.
set -eu

version=0.26.0
home=.tools/harbor
[ -f "$home/installed-$version" ] && exit 0

python=
for candidate in python3 python3.12 python3.13 python3.14 \
    "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.1[2-9]*/bin/python; do
    if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null; then
        python=$candidate
        break
    fi
done
if [ -z "$python" ]; then
    echo "harbor.sh: Harbor needs Python 3.12 or later; install one and run this again" >&2
    exit 1
fi

if command -v uv >/dev/null; then
    "$python" -m venv --clear --without-pip "$home"
    uv pip install --quiet --python "$home/bin/python" "harbor==$version"
else
    "$python" -m venv --clear "$home"
    "$home/bin/python" -m pip install --quiet "harbor==$version"
fi
touch "$home/installed-$version"
