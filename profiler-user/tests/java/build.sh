#!/bin/sh
# Compiles the fixtures into OUT. JAVA_HOME must be JDK 22 or later. CC may name a cross compiler.
set -eu
jdk=${1:?usage: build.sh JAVA_HOME OUT}
out=${2:?usage: build.sh JAVA_HOME OUT}
sources=$(dirname "$0")
mkdir -p "$out"

compile_java() {
    "$jdk/bin/javac" -encoding UTF-8 -Xlint:all -Werror -cp "$out" -d "$out" --release "$@"
}
compile_java 17 "$sources"/legacy/*.java
compile_java 21 "$sources"/fixture/*.java "$sources"/gate/*.java "$sources"/tools/*.java
compile_java 22 "$sources"/foreign/*.java

"$jdk/bin/jar" --create --file "$out/agent.jar" --manifest "$sources/tools/manifest.txt"

compiler=${CC:-gcc}
# Distributions build their arm64 libraries to sign return addresses.
case $($compiler -dumpmachine) in aarch64*) compiler="$compiler -mbranch-protection=standard" ;; esac
compile_c() {
    $compiler -O2 -Wall -Werror -I"$jdk/include" -I"$jdk/include/linux" "$@"
}
compile_c -shared -fPIC -pthread -o "$out/libfixture.so" \
    "$sources/native/calls.c" "$sources/native/futex.c" "$sources/native/pages.c" "$sources/native/spin.c"
compile_c -pthread -o "$out/launcher" "$sources/native/launcher.c" -ldl
compile_c -o "$out/confine" "$sources/native/confine.c"
compile_c -shared -fPIC -o "$out/old_kernel.so" "$sources/native/old_kernel.c"
mkdir -p "$out/impostor"
compile_c -shared -fPIC -pthread -o "$out/impostor/libjvm.so" "$sources/native/impostor.c"

cp "$sources/jvm.options" "$out/"
