#!/bin/sh
# Makes ROOT/lib/jvm a JDK home that stands alone, from Debian's packages that are unpacked in ROOT.
# If a C library is unpacked there too, the JDK's programs are made to use it.
set -eu
root=${1:?usage: debian_jdk.sh ROOT}
home=$root/lib/jvm

mkdir -p "$root/lib"
mv "$root"/usr/lib/jvm/java-[0-9][0-9]-openjdk-*/ "$home"
# Debian keeps the configuration in /etc, behind absolute links.
find "$home" -type l | while read -r link; do
    target=$(readlink "$link")
    case $target in
    /*)
        rm "$link"
        [ ! -e "$root$target" ] || cp -RL "$root$target" "$link"
        ;;
    esac
done
find "$home" -xtype l -delete

for loader in "$root"/usr/lib/*-linux-gnu/ld-linux-*; do
    [ -e "$loader" ] || continue
    for program in "$home"/bin/* "$home/lib/jspawnhelper"; do
        # Unlike DT_RUNPATH, DT_RPATH also applies to the libraries that the program loads.
        patchelf --set-interpreter "$loader" --force-rpath --set-rpath "$home/lib:${loader%/*}" "$program"
    done
done
