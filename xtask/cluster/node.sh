# Starts a one-node cluster. test.sh sources this as the first process of its namespaces.

node=node-1
node_ip=10.77.0.1
export KUBECONFIG=/run/cluster/kubeconfig HOME=/run/cluster

# start NAME COMMAND...
start() {
    "${@:2}" >"$LOGS/$1.log" 2>&1 &
}

prepare_machine() {
    hostname $node
    for folder in /run /var/lib /var/log; do mount -t tmpfs tmpfs $folder; done
    mkdir -p /run/cluster/cni
    cd /run/cluster

    # The mounts must show this network and this cgroup namespace.
    local mounts
    mounts=$(findmnt --noheadings --list --types cgroup,cgroup2 --output FSTYPE,TARGET,FS-OPTIONS)
    umount --lazy /sys
    mount -t sysfs sysfs /sys
    mount -t tmpfs tmpfs /sys/fs/cgroup
    while read -r type target options; do
        mkdir -p "$target"
        mount -t "$type" -o "$(sed 's/,release_agent=[^,]*//' <<<"$options")" cgroup "$target"
    done <<<"$mounts"
    if [ -e /sys/fs/cgroup/cgroup.procs ]; then
        mkdir /sys/fs/cgroup/init
        echo 1 >/sys/fs/cgroup/init/cgroup.procs
    fi

    # The kubelet would set these for the whole machine, unless it finds its values there.
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        local file=/proc/sys/${setting%=*} copy
        copy=$(mktemp -p .)
        echo "${setting#*=}" >"$copy"
        [ ! -e "$file" ] || mount --bind "$copy" "$file"
    done
    mount --make-rshared /

    ip link set lo up
    ip link add node type veth peer name unused
    ip address add $node_ip/24 dev node
    ip link set node up
    ip link set unused up
    ip route add default dev node
}

start_runtime() {
    cat >cni/pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.78.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
    cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/base:1"
restrict_oom_score_adj = true
cni = {bin_dir = "$CNI_PLUGINS", conf_dir = "$PWD/cni"}
END
    start containerd containerd --config containerd.toml
    for image in base pinwatch; do
        check "containerd imports the image $image" eventually ctr --namespace k8s.io images import "$INPUTS/$image.tar"
    done
}

start_kubernetes() {
    local token
    token=$(openssl rand -hex 16)
    echo "$token,admin,1,system:masters" >tokens.csv
    openssl genrsa -out accounts.key 2048 2>/dev/null
    kubectl config set-cluster test --server https://127.0.0.1:6443 --insecure-skip-tls-verify
    kubectl config set-credentials admin --token "$token"
    kubectl config set-context test --cluster test --user admin
    kubectl config use-context test

    start etcd etcd --data-dir /var/lib/etcd
    start kube-apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir certificates \
        --advertise-address $node_ip --service-cluster-ip-range 10.79.0.0/24 --token-auth-file tokens.csv \
        --service-account-issuer test --service-account-key-file accounts.key \
        --service-account-signing-key-file accounts.key --kubelet-preferred-address-types InternalIP \
        --allow-privileged
    check "the API server is ready" eventually kubectl get --raw /readyz
    start kube-controller-manager kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false \
        --secure-port 0 --flex-volume-plugin-dir plugins
    start kube-scheduler kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
    cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
failSwapOn: false
makeIPTablesUtilChains: false
oomScoreAdj: $(cat /proc/self/oom_score_adj)
resolvConf: ""
volumePluginDir: $PWD/plugins
END
    start kubelet kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" --node-ip $node_ip
    check "the node is ready" eventually kubectl wait --for condition=Ready node/$node --timeout 5s
}

# start_collector [TLS]: it writes what it receives to logs.json and traces.json. TLS is that of its gRPC port.
start_collector() {
    cat >collector.yaml <<END
receivers:
  otlp: {protocols: {grpc: {endpoint: "$node_ip:4317"${1:+, tls: $1}}, http: {endpoint: "$node_ip:4318"}}}
exporters:
  file/logs: {path: $LOGS/logs.json, append: true}
  file/traces: {path: $LOGS/traces.json, append: true}
service:
  telemetry: {metrics: {level: none}}
  pipelines:
    logs: {receivers: [otlp], exporters: [file/logs]}
    traces: {receivers: [otlp], exporters: [file/traces]}
END
    start collector otelcol --config collector.yaml
    collector=$!
}

# restart_collector [TLS]: it starts with no records.
restart_collector() {
    kill $collector
    wait $collector || true
    rm "$LOGS/logs.json"
    start_collector "$@"
}

# start_prometheus IP: it labels that daemon as the chart's PodMonitor would, and has the chart's rules.
start_prometheus() {
    tar --extract --file "$INPUTS/chart.tgz" --to-stdout pinwatch/monitoring/alerts.yml >alerts.yml
    cat >prometheus.yaml <<END
global: {scrape_interval: 5s, evaluation_interval: 5s}
rule_files: [alerts.yml]
scrape_configs:
  - job_name: pinwatch
    static_configs: [{targets: ["$1:10464"], labels: {instance: $node}}]
END
    start prometheus prometheus --config.file prometheus.yaml --storage.tsdb.path /var/lib/prometheus \
        --web.listen-address 127.0.0.1:9090
}
