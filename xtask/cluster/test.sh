#!/bin/bash
# The test itself. isolate.sh runs it.
set -euo pipefail
out=$LOGS/last-output

failures=0
baggage=not-for-pinwatch

# check WHAT COMMAND...: the test goes on after a failure, whose output is kept.
check() {
    : >"$out"
    if "${@:2}" >>"$out" 2>&1; then
        echo "ok: $1"
    else
        failures=$((failures + 1))
        echo "FAILED: $1: see $LOGS/failure-$failures.log"
        cp "$out" "$LOGS/failure-$failures.log"
    fi
}

finish() {
    kubectl --request-timeout 10s describe pods --all-namespaces >"$LOGS/pods.log" 2>&1 || true
    cp -R /var/log/pods "$LOGS" || true
    [ $failures = 0 ] && echo passed
    exit
}

# require WHAT COMMAND...: a check without which the rest makes no sense.
require() {
    local before=$failures
    check "$@"
    [ $failures = "$before" ] || finish
}

eventually() {
    local deadline=$((SECONDS + ${PATIENCE:-120}))
    until "$@"; do
        [ $SECONDS -lt $deadline ] || return 1
        sleep 2
    done
}

# has CONDITION COMMAND...: some JSON value that the command prints meets the jq condition.
has() {
    { "${@:2}" || true; } | tee --append /dev/stderr | jq --exit-status --slurp "any(.[]; $1)"
}

# says PATTERN COMMAND...
says() {
    { "${@:2}" 2>&1 || true; } | tee --append /dev/stderr | tr -s ' \n' ' ' | grep -E "$1"
}

# pod_field NAMESPACE LABEL PATH
pod_field() {
    kubectl --namespace "$1" get pod --selector "$2" --output "jsonpath={.items[0]$3}"
}
daemon_field() { pod_field monitoring app.kubernetes.io/name=pinwatch "$1"; }
pinwatch() { kubectl --namespace monitoring exec "$(daemon_field .metadata.name)" -- pinwatch "$@"; }
metrics() { curl --silent --max-time 10 "$(daemon_field .status.podIP):10464/metrics"; }
prometheus_api() { curl --silent --max-time 10 --get "127.0.0.1:9090/api/v1/$1" "${@:2}"; }
chart() { helm "$1" pinwatch "$INPUTS/chart.tgz" --namespace monitoring "${@:2}"; }
daemon_is_ready() { kubectl --namespace monitoring rollout status daemonset/pinwatch --timeout 120s; }

# deploy NAMESPACE MODE CPU_LIMIT JVM_OPTION...: starts a Deployment of Shop.java that is named for its mode.
deploy() {
    local jdk_prefix=${JDK%/lib/jvm}
    jq --null-input --arg mode "$2" --arg cpu "$3" --arg shop "$INPUTS/shop" --arg jdk "$jdk_prefix" '
        ["/usr", "/lib", "/lib64", $jdk, $shop] as $paths
        | ($paths | to_entries | map(.name = "host-\(.key)")) as $mounts
        | {apiVersion: "apps/v1", kind: "Deployment", metadata: {name: $mode}, spec: {
            selector: {matchLabels: {app: $mode}},
            template: {metadata: {labels: {app: $mode}}, spec: {
                automountServiceAccountToken: false,
                terminationGracePeriodSeconds: 1,
                volumes: $mounts | map({name, hostPath: {path: .value}}),
                containers: [{
                    name: "shop", image: "localhost/base:1", securityContext: {runAsUser: 1},
                    command: (["/host-3/lib/jvm/bin/java", "-Xmx128m", "-XX:TieredStopAtLevel=1", "-Djdk.virtualThreadScheduler.maxPoolSize=1"]
                        + $ARGS.positional + ["-cp", "/host-4", "Shop", $mode]),
                    resources: {requests: {cpu: "10m"}, limits: {cpu: $cpu, memory: "512Mi"}},
                    readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2},
                    volumeMounts: $mounts | map({name, readOnly: true,
                        mountPath: (if .key < 3 then .value else "/\(.name)" end)})}]}}}}
    ' --args -- "${@:4}" | kubectl --namespace "$1" apply --filename -
    kubectl --namespace "$1" rollout status "deployment/$2" --timeout 180s
}

# load NAMESPACE MODE [CLIENTS]: the clients end with the pod. Their baggage goes into the context of each request.
load() {
    local ip
    ip=$(pod_field "$1" "app=$2" .status.podIP)
    for _ in $(seq "${3:-6}"); do
        curl --silent --fail-early --max-time 20 --header "baggage: card=$baggage" "$ip:8080/[1-100000]" >/dev/null 2>&1 &
    done
}

# The span that the agent reported for a request is that of an episode in the pod.
episode_has_its_requests_span() {
    jq --exit-status --slurp --arg pod "$pod" --slurpfile traces "$LOGS/traces.json" '
        def has_attribute($key; $value): any(.attributes[]; .key == $key and .value.stringValue == $value);
        [$traces[].resourceSpans[].scopeSpans[].spans[] | .traceId + .spanId] as $spans
        | any(.[].resourceLogs[] | select(.resource | has_attribute("k8s.pod.name"; $pod)
                and has_attribute("k8s.namespace.name"; "prod") and has_attribute("service.name"; "pinning")
                and has_attribute("deployment.environment.name"; "test"))
            | .scopeLogs[].logRecords[];
            .eventName == "pinwatch.episode" and has_attribute("pinwatch.app_frame"; "Shop.reserve")
                and (.traceId + .spanId | IN($spans[])))' "$LOGS/logs.json"
}

# The holder of the lock in that pod has a span that the agent reports, once its request has ended.
holder_has_its_requests_span() {
    local span
    span=$({ pinwatch check queueing --format json || true; } |
        jq --exit-status --raw-output '.bottlenecks[0].holders[0].trace.span_id') &&
        PATIENCE=30 eventually grep --quiet "$span" "$LOGS/traces.json"
}

# has_record NAME
has_record() {
    jq --exit-status --slurp --arg name "$1" 'any(.. | .eventName?; . == $name)' "$LOGS/logs.json"
}

source "$SOURCES/node.sh"
prepare_machine
start_runtime
start_kubernetes >"$LOGS/start.log" || { cat "$LOGS/start.log"; exit 1; }
start_collector
for namespace in monitoring prod private; do kubectl create namespace $namespace >/dev/null; done

check "the chart refuses gRPC without mutual TLS" says 'needs mutual TLS' chart template --set grpc.enabled=true
check "the chart has resources for the Prometheus Operator and Grafana" \
    says 'pinwatch-dashboard.*kind: PodMonitor.*kind: PrometheusRule.*alert: PinwatchCarrierWait' \
    chart template --set podMonitor.enabled=true,prometheusRule.enabled=true,dashboard.enabled=true
require "the chart installs" chart install --set "config.otlp-endpoint=http://$node_ip:4317" \
    --set 'config.exclude-namespace={private}' \
    --set 'env[0].name=OTEL_RESOURCE_ATTRIBUTES,env[0].value=deployment.environment.name=test'
require "the daemon is ready" daemon_is_ready
start_prometheus "$(daemon_field .status.podIP)"

agent=(-javaagent:/host-4/agent.jar "-Dotel.exporter.otlp.endpoint=http://$node_ip:4318"
    -Dotel.metrics.exporter=none -Dotel.logs.exporter=none)
require "a pinning pod starts, with a CPU limit and the Java agent" deploy prod pinning 500m "${agent[@]}"
load prod pinning
require "a healthy pod starts" deploy prod healthy 500m
load prod healthy
check "a pod starts in a namespace that is filtered out" deploy private healthy 500m
pod=$(pod_field prod app=pinning .metadata.name)

check "list has the pod, and the container's own name for the user" \
    has ".pod == {namespace: \"prod\", name: \"$pod\", container: \"shop\", workload: \"pinning\"}
        and .user == \"shop\" and .host == \"$node\" and .refusal == null" pinwatch list --format json
check "the filter leaves out its namespace" \
    has '.pod.namespace == "private" and (.refusal | contains("its namespace"))' pinwatch list --format json
# Five of the six requests are ahead of each at the one carrier, for 200 ms apiece.
explains_the_pin='.verdict == "starved" and .lost == 0 and .sites[0].cause == "monitor_held"
    and .sites[0].app_frame == "Shop.reserve" and (.carrier_wait.median_ns / 1e9 - 1 | fabs) < 0.15'
check "check by pod name explains the pinning pod" has "$explains_the_pin" pinwatch check "$pod" --format json
check "check by workload finds the other healthy" has '.verdict == "healthy"' pinwatch check prod/healthy --format json
check "threads takes a container's id" says "in pod prod/$pod has" \
    pinwatch threads "$(pod_field prod app=pinning '.status.containerStatuses[0].containerID')"
check "an ambiguous name lists its matches" says "pod prod/$pod.*pod private/healthy-.*names the 3 JVMs" pinwatch check Shop
check "the Collector gets an episode with the span of its request" eventually episode_has_its_requests_span
check "the Collector gets the incident" eventually has_record pinwatch.incident

check "a pod starts that computes up to its CPU limit" deploy prod computing 200m
load prod computing
check "from its own cgroup, the daemon still sees that limit" says 'SATURATED.*(throttl|quota)' pinwatch check computing
check "that is not put down to neighbours" eval '! says "busy neighbours" pinwatch check computing'
kubectl --namespace prod delete deployment computing >/dev/null

check "a pod starts whose requests queue for a lock" deploy prod queueing 500m "${agent[@]}"
load prod queueing 24
check "the bottleneck has a series with its frame" eventually says 'pinwatch_site_waiting_threads[^ ]*app_frame="Shop.book"' metrics
check "an unmounted holder has the span of its request" holder_has_its_requests_span
kubectl --namespace prod delete deployment queueing >/dev/null

check "through kubectl debug, without the chart's daemon or its limits, the answer is the same" \
    has "$explains_the_pin" kubectl debug "node/$node" --quiet --attach --profile sysadmin \
    --image "$(daemon_field '.spec.containers[0].image')" --image-pull-policy Never -- pinwatch check "$pod" --format json

PATIENCE=300 check "Prometheus fires the alert with the pod and the frame" eventually has \
    "any(.data.alerts[]; .state == \"firing\" and .labels.alertname == \"PinwatchCarrierWait\" and .labels.pod == \"$pod\"
        and (.annotations.summary | test(\"in pod prod/$pod on $node wait .*s for a carrier.*Shop.reserve\")))" \
    prometheus_api alerts
check "no alert is about the healthy pod or the filtered one" has \
    'all(.data.alerts[]; .state != "firing" or .labels.workload == "pinning") and all(.data.alerts[]; .labels.reason != "refused")' \
    prometheus_api alerts
check "one query says what would remain on JDK 25" \
    has 'any(.data.result[]; .metric.fixed_by_jdk24 == "true" and (.value[1] | tonumber) > 0.9)' prometheus_api query \
    --data-urlencode 'query=sum by (library, fixed_by_jdk24) (rate(pinwatch_site_held_seconds_total[1m]))'
check "the filtered JVM is counted apart" eventually says 'pinwatch_jvms.state="filtered". 1' metrics

kill $collector
check "records for a Collector that is down count as lost" eventually says 'stage="otlp". [1-9]' metrics
check "the answer is the same meanwhile" has "$explains_the_pin" pinwatch check "$pod" --format json
start_collector
check "the Collector is told of the loss when it is back" eventually has_record pinwatch.lost
echo "memory: $(metrics | sed -n 's/^pinwatch_resident_memory_bytes[^ ]* //p') bytes"

check "the pod is deleted" kubectl --namespace prod delete deployment pinning --cascade=foreground --timeout 120s
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=ca -keyout ca.key -out ca.crt 2>/dev/null
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=pinwatch -keyout tls.key -out tls.crt \
    -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext "subjectAltName=IP:$node_ip,$(seq -f IP:10.78.0.%g -s , 2 20)" 2>/dev/null
kubectl --namespace monitoring create secret generic tls --from-file tls.crt --from-file tls.key --from-file ca.crt >/dev/null
check "no baggage has reached the Collector or the history" \
    eval '! grep --recursive --files-with-matches $baggage "$LOGS/logs.json" /var/lib/pinwatch-kubernetes'
restart_collector
# The next daemon attaches to the healthy JVM while its pod cannot be named.
link=$(echo /var/log/containers/healthy-*_prod_*)
mv "$link" hidden-link
require "an upgrade restarts the DaemonSet" chart upgrade --reuse-values --set grpc.enabled=true,grpc.tlsSecret=tls \
    --set "config.otlp-endpoint=http://$node_ip:4318"
require "the new daemon is ready" daemon_is_ready
check "a JVM is watched before its pod is known" eval 'says "main=.Shop." metrics && ! says "workload=.healthy." metrics'
mv hidden-link "$link"
check "the metrics follow when it is" eventually says 'workload="healthy"' metrics
check "so does the history" eventually has '.type == "totals" and .ended == false' pinwatch history prod/healthy --format json
check "the history has outlived the pod and the daemon" \
    has ".type == \"incident\" and .verdict == \"starved\" and .pod.name == \"$pod\"" pinwatch history "$pod" --format json
check "its episodes have their traces" has '.type == "episode" and .trace.trace_id != null' pinwatch history "$pod" --format json
check "a recording of it comes through kubectl" eval 'pinwatch history "$pod" --output - >incident.pinwatch'
check "its report names the pod" says "STARVED.*$pod" "$INPUTS/pinwatch" report incident.pinwatch
check "it has no other pod" eval '! says "prod/healthy" "$INPUTS/pinwatch" report incident.pinwatch'
check "the name selects that JVM alone" eval '! has ".pod.workload == \"healthy\"" pinwatch history "$pod" --format json'
remote=("$INPUTS/pinwatch" list --connect "https://$(daemon_field .status.podIP):10465")
check "a client with a certificate is served" says 'pod prod/healthy' "${remote[@]}" --tls-cert tls.crt --tls-key tls.key --tls-ca ca.crt
check "a client without one is not" eval '! curl --max-time 10 --cacert ca.crt --http2 "${remote[3]}"'
check "a pinning pod starts again" deploy prod pinning 500m
load prod pinning
check "records also arrive over HTTP" eventually has_record pinwatch.episode

tls_variables=$(jq --null-input --compact-output '{CERTIFICATE: "ca.crt", CLIENT_CERTIFICATE: "tls.crt", CLIENT_KEY: "tls.key"}
    | to_entries | map({name: "OTEL_EXPORTER_OTLP_\(.key)", value: "/etc/pinwatch-tls/\(.value)"})')
require "an upgrade sets tight limits" chart upgrade --reuse-values --set "config.otlp-endpoint=https://$node_ip:4317" \
    --set-json "env=$tls_variables" --set resources.limits.cpu=100m,resources.limits.memory=128Mi
require "the daemon is ready within them" daemon_is_ready
check "the answer is the same" has "$explains_the_pin" pinwatch check prod/pinning --format json
restart_collector "{cert_file: tls.crt, key_file: tls.key, client_ca_file: ca.crt}"
check "records arrive over mutual TLS" eventually has_record pinwatch.episode
finish
