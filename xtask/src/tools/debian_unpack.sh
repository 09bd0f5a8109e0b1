#!/bin/sh
# Unpacks packages of any Debian release and architecture into OUT, without installing them.
# A kernel's metapackage stands for the kernel that it depends on.
set -eu
usage='usage: debian_unpack.sh OUT SUITE MIRROR ARCHITECTURE PACKAGE...'
out=${1:?$usage}
suite=${2:?$usage}
mirror=${3:?$usage}
architecture=${4:?$usage}
shift 4
packages=${*:?$usage}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial cache
echo "deb [arch=$architecture signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >sources.list
set -- -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=/dev/null \
    -o "Dir::State::Lists=$work/lists" -o Dir::State::Status=/dev/null -o "Dir::Cache=$work/cache" \
    -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture" \
    -o "APT::Sandbox::User=$(id -un)" -o Acquire::Languages=none -qq
apt-get "$@" update
kernels=$(apt-cache "$@" depends $packages | sed -n 's/.*Depends: linux-image/linux-image/p')
apt-get "$@" download $packages $kernels
mkdir -p "$out"
for package in *.deb; do
    dpkg-deb --extract "$package" "$out"
done
