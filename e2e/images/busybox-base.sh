#!/usr/bin/env bash
# Makes the buildah image $1 from the Docker-free cluster's busybox, in place of the official one from a registry.
set -euo pipefail

container=$(buildah from scratch)
root=$(buildah mount "$container")

mkdir "$root/bin"
cp /var/tmp/scheduledjobs-cluster.tools/debs/bin/busybox "$root/bin/"
for applet in $("$root/bin/busybox" --list | grep -vx busybox); do ln -s busybox "$root/bin/$applet"; done

buildah config --env PATH=/bin "$container"
buildah commit --quiet --rm "$container" "$1"
