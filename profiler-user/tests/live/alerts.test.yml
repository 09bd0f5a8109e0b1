# For `promtool test rules`. The instances named "fine" come close to each rule and must not fire.
rule_files: [../../../docs/monitoring/alerts.yml]
evaluation_interval: 15s
tests:
  - interval: 15s
    input_series:
      - {series: 'pinwatch_deadlocked_carriers{instance="stuck"}', values: 2+0x40}
      - {series: 'pinwatch_deadlocked_carriers{instance="fine"}', values: 0+0x40}
      - {series: 'pinwatch_verdict{instance="starved", verdict="starved"}', values: 1+0x37 0 1 1}
      - {series: 'pinwatch_verdict{instance="fine", verdict="starved"}', values: 0+0x37 1 1 0}
      - {series: 'pinwatch_deadlocked_threads{instance="stuck"}', values: 3+0x40}
      - {series: 'pinwatch_deadlocked_threads{instance="unmounted"}', values: 200+0x40}
      - {series: 'pinwatch_deadlocked_carriers{instance="unmounted"}', values: 0+0x40}
      - {series: 'pinwatch_deadlocked_threads{instance="fine"}', values: 0+0x40}
      - {series: 'pinwatch_deadlocked_carriers{instance="older"}', values: 2+0x40}
      - {series: 'pinwatch_verdict{instance="busy", verdict="saturated"}', values: 1+0x37 0 1 1}
      - {series: 'pinwatch_verdict{instance="fine", verdict="saturated"}', values: 0+0x24 1+0x15}
      - {series: 'pinwatch_verdict{instance="convoy", verdict="bottlenecked"}', values: 1+0x37 0 1 1}
      - {series: 'pinwatch_verdict{instance="fine", verdict="bottlenecked"}', values: 0+0x32 1+0x7}
      - {series: 'pinwatch_carrier_wait_seconds_bucket{instance="slow", le="0.1"}', values: 0+80x40}
      - {series: 'pinwatch_carrier_wait_seconds_bucket{instance="slow", le="1.0"}', values: 0+100x40}
      - {series: 'pinwatch_carrier_wait_seconds_bucket{instance="slow", le="+Inf"}', values: 0+100x40}
      # This one is `starved` all the time, and keeps up.
      - {series: 'pinwatch_carrier_wait_seconds_bucket{instance="starved", le="0.1"}', values: 0+95x40}
      - {series: 'pinwatch_carrier_wait_seconds_bucket{instance="starved", le="1.0"}', values: 0+100x40}
      - {series: 'pinwatch_carrier_wait_seconds_bucket{instance="starved", le="+Inf"}', values: 0+100x40}
      - {series: 'pinwatch_oldest_carrier_wait_seconds{instance="frozen"}', values: 0+15x40}
      - {series: 'pinwatch_oldest_carrier_wait_seconds{instance="fine"}', values: 0+0x38 9 0}
      - {series: 'pinwatch_pool_size{instance="full"}', values: 230+0x40}
      - {series: 'pinwatch_pool_parallelism{instance="full"}', values: 8+0x40}
      - {series: 'pinwatch_pool_maximum{instance="full"}', values: 256+0x40}
      - {series: 'pinwatch_pool_size{instance="fine"}', values: 8+0x40}
      - {series: 'pinwatch_pool_parallelism{instance="fine"}', values: 8+0x40}
      - {series: 'pinwatch_pool_maximum{instance="fine"}', values: 8+0x40}
      - {series: 'up{instance="down", job="pinwatch"}', values: 0+0x40}
      - {series: 'up{instance="fine", job="other"}', values: 0+0x40}
      - {series: 'pinwatch_lost_records_total{instance="losing", stage="kernel"}', values: 0+5x40}
      - {series: 'pinwatch_lost_records_total{instance="fine", stage="kernel"}', values: 0+0x36 9+0x3}
      - {series: 'pinwatch_jvms{instance="crowded", state="omitted"}', values: 3+0x40}
      - {series: 'pinwatch_jvms{instance="unknown-jvm", state="refused"}', values: 1+0x40}
      - {series: 'pinwatch_jvms{instance="fine", state="filtered"}', values: 5+0x40}
      - {series: 'pinwatch_verdict{instance="unread", verdict="unknown"}', values: 1+0x40}
    promql_expr_test:
      - expr: count by (alertname, instance, reason) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="PinwatchDeadlocked", instance="stuck"}', value: 1}
          - {labels: '{alertname="PinwatchDeadlocked", instance="unmounted"}', value: 1}
          - {labels: '{alertname="PinwatchDeadlocked", instance="older"}', value: 1}
          - {labels: '{alertname="PinwatchCarrierWait", instance="slow"}', value: 1}
          - {labels: '{alertname="PinwatchCarrierWait", instance="frozen"}', value: 1}
          - {labels: '{alertname="PinwatchSaturated", instance="busy"}', value: 1}
          - {labels: '{alertname="PinwatchBottlenecked", instance="convoy"}', value: 1}
          - {labels: '{alertname="PinwatchStarved", instance="starved"}', value: 1}
          - {labels: '{alertname="PinwatchPoolNearMaximum", instance="full"}', value: 1}
          - {labels: '{alertname="PinwatchBlind", instance="down", reason="down"}', value: 1}
          - {labels: '{alertname="PinwatchBlind", instance="losing", reason="losing"}', value: 1}
          - {labels: '{alertname="PinwatchBlind", instance="crowded", reason="omitted"}', value: 1}
          - {labels: '{alertname="PinwatchBlind", instance="unknown-jvm", reason="refused"}', value: 1}
          - {labels: '{alertname="PinwatchBlind", instance="unread", reason="unknown"}', value: 1}
      - expr: count(ALERTS{severity="critical", instance="starved"})
        eval_time: 10m
        exp_samples: []

  - interval: 15s
    input_series:
      - {series: 'pinwatch_oldest_carrier_wait_seconds{instance="node-1", pid="7", main="shop.jar", namespace="prod", pod="shop-0"}', values: 9+0x40}
      - {series: 'pinwatch_site_held_seconds_total{instance="node-1", pid="7", frame="org.pg.Stream.read", app_frame="com.shop.Dao.load"}', values: 0+10x40}
      - {series: 'pinwatch_site_held_seconds_total{instance="node-1", pid="7", frame="com.shop.Cache.get"}', values: 0+1x40}
      - {series: 'pinwatch_site_held_seconds_total{instance="node-1", pid="7", frame="other"}', values: 0+12x40}
      - {series: 'pinwatch_oldest_carrier_wait_seconds{instance="host-2", pid="8", main="till.jar"}', values: 9+0x40}
    alert_rule_test:
      - alertname: PinwatchCarrierWait
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, instance: node-1, pid: "7", main: shop.jar, namespace: prod, pod: shop-0}
            exp_annotations:
              summary: Virtual threads of shop.jar in pod prod/shop-0 on node-1 wait 9s for a carrier, and carriers are held most in com.shop.Dao.load
              description: Run `pinwatch check shop-0` on the host for the cause, the code and its fix.
          - exp_labels: {severity: critical, instance: host-2, pid: "8", main: till.jar}
            exp_annotations:
              summary: Virtual threads of till.jar on host-2 wait 9s for a carrier
              description: Run `pinwatch check 8` on the host for the cause, the code and its fix.
