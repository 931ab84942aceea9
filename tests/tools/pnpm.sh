#!/bin/sh
# Installs pnpm into .tools/, at a pinned version.
set -eu

package=pnpm@10.33.0
[ "$(cat .tools/pnpm/installed 2>/dev/null)" = "$package" ] && exit
mkdir -p .tools/pnpm
npm install --prefix .tools/pnpm --no-audit --no-fund --no-package-lock --ignore-scripts "$package"
echo "$package" >.tools/pnpm/installed
