#!/bin/sh
# Makes the root file system of the container tests' image, so that no image has to be pulled.
# Needs root, podman, runc and debootstrap. Without them those tests skip.
set -eu

folder=.tools/podman
[ -f "$folder/image.tar" ] && exit
PATH="$PATH:/usr/sbin"
if [ "$(id -u)" != 0 ] || ! command -v debootstrap >/dev/null; then
    echo "no container image: making it needs root and debootstrap" >&2
    exit
fi

root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
# In a mount namespace of its own, what debootstrap mounts cannot be left behind.
unshare --mount debootstrap --variant=minbase --include=python3,git,curl,procps bookworm "$root" >/dev/null
rm -rf "$root"/var/cache/apt/archives/*.deb "$root"/usr/share/doc "$root"/usr/share/locale
chmod 755 "$root"
mkdir -p "$folder"
tar -C "$root" -cf "$folder/partial.tar" .
mv "$folder/partial.tar" "$folder/image.tar"
