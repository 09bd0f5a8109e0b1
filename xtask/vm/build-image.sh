#!/bin/sh
# Builds OUT/root.img for a Debian release. Needs root, and a mount namespace of its own.
set -eu
usage='usage: build-image.sh OUT SUITE ARCHITECTURE MACHINE MIRROR'
out=${1:?$usage}
suite=${2:?$usage}
architecture=${3:?$usage}
machine=${4:?$usage}
mirror=${5:?$usage}

work=$(mktemp -d)
formats=/proc/sys/fs/binfmt_misc
registered=
trap '[ -z "$registered" ] || echo -1 >"$registered"; rm -rf --one-file-system "$work"' EXIT
# apt downloads as a user of its own.
chmod 755 "$work"

# The packages' scripts run under emulation. Where systemd has not registered QEMU with the kernel,
# it is registered until this script ends.
if [ "$machine" != "$(uname -m)" ] && [ ! -e "$formats/qemu-$machine" ]; then
    mount -t binfmt_misc binfmt_misc $formats
    grep '^:' "/usr/lib/binfmt.d/qemu-$machine.conf" >$formats/register
    registered=$formats/qemu-$machine
fi

mmdebstrap --quiet --variant=apt --include=systemd,passwd,jq,mount --architectures="$architecture" \
    --skip=check/qemu --dpkgopt='path-exclude=/usr/share/locale/*' \
    "$suite" "$work/root" "$mirror"

# Without udev, which takes long under emulation, no getty could find its device.
ln -s /dev/null "$work/root/etc/systemd/system/getty.target"
# Without a machine id, systemd takes each boot for the first, and asks questions.
echo 0123456789abcdef0123456789abcdef >"$work/root/etc/machine-id"
mkdir "$work/root/share"
# Linux 6.12 numbers NVMe namespaces in the order in which their scans end. Without an initrd, only
# a partition's id tells it which is the root.
truncate --size 2049M "$out/root.img"
printf 'label-id: 0x70696e77\nstart=1MiB\n' | sfdisk --quiet "$out/root.img"
mke2fs -q -F -t ext4 -E offset=1048576 -d "$work/root" "$out/root.img" 2G
chmod 644 "$out/root.img"
