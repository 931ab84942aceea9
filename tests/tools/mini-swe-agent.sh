#!/bin/sh
# Installs mini-swe-agent into an environment of its own, .tools/mini-swe-agent.
set -eu

folder=.tools/mini-swe-agent
package=mini-swe-agent==2.4.6
[ "$(cat "$folder/installed" 2>/dev/null)" = "$package" ] && exit
if command -v uv >/dev/null; then
    uv venv --quiet --clear --python python3 "$folder"
    uv pip install --quiet --compile-bytecode --python "$folder/bin/python" "$package"
else
    python3 -m venv --clear "$folder"
    "$folder/bin/pip" install --quiet "$package"
fi
echo "$package" >"$folder/installed"
