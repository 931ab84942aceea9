#!/bin/sh
# Installs Inspect AI into an environment of its own, .tools/inspect-ai. Only `make bench` needs it.
set -eu

folder=.tools/inspect-ai
packages="inspect-ai==0.3.298 openai==3.76.1"
[ "$(cat "$folder/installed" 2>/dev/null)" = "$packages" ] && exit
if command -v uv >/dev/null; then
    uv venv --quiet --clear --python python3 "$folder"
    uv pip install --quiet --compile-bytecode --python "$folder/bin/python" $packages
else
    python3 -m venv --clear "$folder"
    "$folder/bin/pip" install --quiet $packages
fi
echo "$packages" >"$folder/installed"
