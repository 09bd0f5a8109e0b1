#!/bin/sh
# Runs as root in the guest. The host shows the lines that start with "guest: ".
set -eu
export PATH="$PATH:/share"
socket=/run/pinwatch/pinwatch.sock

say() { echo "guest: $*"; }

fail() {
    say "FAILED: $*"
    tail -c 3000 /tmp/out
    journalctl --no-pager --lines 80 --unit pinwatch --unit shop
    exit 1
}

# check WHAT COMMAND...: the command's output stays in /tmp/out.
check() {
    what=$1
    shift
    "$@" >/tmp/out 2>&1 || fail "$what"
    say "ok: $what"
}

eventually() {
    deadline=$(($(date +%s) + 120))
    until "$@"; do
        [ "$(date +%s)" -lt "$deadline" ] || return 1
        sleep 1
    done
}

as() {
    user=$1
    shift
    setpriv --reuid "$user" --regid "$user" --init-groups "$@"
}

# has CONDITION COMMAND...: some JSON value that the command prints meets the jq condition.
has() {
    condition=$1
    shift
    "$@" | tee /dev/stderr | jq --exit-status --slurp "any(.[]; $condition)"
}

rpc() { as "$1" grpcurl -plaintext -d "$3" "unix://$socket" "pinwatch.v1.PinwatchService/$2"; }
episodes() { as member pinwatch watch --connect $socket --format json --duration 4s; }
is_refused() { ! "$@" >/tmp/refusal 2>&1 && grep -iE 'permission denied|may not' /tmp/refusal; }

shop_is_listed() {
    has '.main == "Till" and .user == "shop" and .unit == "shop.service" and .refusal == null' \
        as member pinwatch list --connect $socket --format json
}

history_has_the_pin() {
    has '.cause == "monitor_held" and any(.stack[]; .method == "pay")' \
        as member pinwatch history --connect $socket --format json
}

restart_with() {
    mkdir -p /run/systemd/system/pinwatch.service.d
    printf '%s\n' '[Service]' "$@" >/run/systemd/system/pinwatch.service.d/test.conf
    systemctl daemon-reload
    systemctl reset-failed pinwatch
    systemctl restart pinwatch
}

say "Linux $(uname -r), $(systemctl --version | head -n 1)"
check "the package installs" dpkg --install /share/pinwatch.deb
check "the service is enabled" systemctl is-enabled pinwatch
check "the service is running" systemctl is-active pinwatch
check "it is not root" test "$(stat -c %U /var/lib/pinwatch $socket | uniq)" = pinwatch

useradd --create-home shop
useradd --groups pinwatch member
useradd outsider
# Only its owner can enter this folder, and the unit hides /home besides.
chmod 700 /home/shop
as shop cp -R /share/shop /home/shop/app
systemd-run --quiet --unit shop --uid shop --property PrivateTmp=yes /share/runtime/bin/java \
    -Xint -XX:+UseSerialGC -Xmx64m -Djava.library.path=/home/shop/app -cp /home/shop/app Till

# The journal is asked first, because a client's call would make the daemon scan for JVMs.
check "the service finds another user's JVM by itself" \
    eventually sh -c 'journalctl --unit pinwatch | grep "watching JVM"'
check "the JVM has its labels" shop_is_listed
check "its pin has the right stack" eventually has '.cause == "monitor_held" and .stack_complete
    and [.stack[] | select(.class == "Till" and (.hidden | not)) | [.method, .line]]
        == [["pay", 21], ["serve", 11]]' episodes
check "its JNI calls are counted" eventually has \
    '.native_call | .function == "Java_Till_printReceipt" and .calls > 0' episodes
check "a member of the group reads its episodes with grpcurl" \
    eventually has 'any(.. | .method?; . == "pay")' rpc member QueryEpisodes '{}'
check "it makes a recording" \
    pinwatch record --connect $socket --duration 5s -o /share/out/till.pinwatch
check "it renders one from x86-64" \
    has 'any(.. | .sites?; length > 0)' pinwatch report --format json /share/x86-64.pinwatch
check "a non-member's grpcurl is refused" is_refused rpc outsider ListJvms '{}'
check "a non-member's pinwatch is refused" is_refused as outsider pinwatch list --connect $socket
say "memory: $(systemctl show --value --property MemoryCurrent pinwatch) bytes"
systemd-analyze security --no-pager pinwatch | tee /tmp/security
say "$(grep -o 'Overall exposure.*' /tmp/security)"

check "it starts without CAP_SYS_ADMIN" \
    restart_with CapabilityBoundingSet=~CAP_SYS_ADMIN AmbientCapabilities=~CAP_SYS_ADMIN
check "it still names the JNI function, without counts" eventually has \
    '.native_call | .function == "Java_Till_printReceipt" and .calls == null' episodes
for capability in CAP_BPF CAP_PERFMON CAP_SYS_PTRACE CAP_DAC_READ_SEARCH; do
    dropped="~CAP_SYS_ADMIN $capability"
    if restart_with Restart=no "CapabilityBoundingSet=$dropped" "AmbientCapabilities=$dropped" &&
        shop_is_listed; then
        fail "the unit does not need $capability"
    fi >/tmp/out 2>&1
    say "ok: it cannot do without $capability"
done

# From here on, an episode can only come from the history.
systemctl stop shop
check "the service restarts" restart_with
check "history survives a restart" history_has_the_pin
echo '# edited' >>/etc/pinwatch/pinwatch.toml
old_pid=$(systemctl show --value --property MainPID pinwatch)
check "the package installs over itself" dpkg --install /share/pinwatch.deb
check "that restarts the service" test ! -e "/proc/$old_pid"
check "history survives an upgrade" history_has_the_pin
check "the package can be removed" dpkg --remove pinwatch
check "that stops the service" test ! -e $socket
check "the package installs again" dpkg --install /share/pinwatch.deb
check "history survives a reinstall" history_has_the_pin
check "so does the configuration" grep '# edited' /etc/pinwatch/pinwatch.toml
check "a purge removes both" \
    sh -c 'dpkg --purge pinwatch && test ! -e /var/lib/pinwatch && test ! -e /etc/pinwatch'

check "the tarball unpacks" \
    tar --extract --file /share/pinwatch.tar.gz --strip-components 1 --directory /usr/local
# The probes take other paths there, which the kernel must accept too.
check "its binary loads the probes in a PID namespace" \
    unshare --pid --fork --mount-proc /usr/local/bin/pinwatch watch --duration 1s
check "its service starts" sh -c 'systemd-sysusers && systemctl enable --now pinwatch'
check "its service answers" rpc member ListJvms '{}'
sync
say passed
