# Prometheus alert rules for pinwatch. They expect the scrape job to be named pinwatch.
# With --metrics-sites, a summary also names the code. It asks for that itself: as a label of the
# alert, a change of the worst site would reset the `for` timer.
groups:
  - name: pinwatch
    rules:
      # pinwatch confirms a deadlock before it reports one, so this rule needs no `for`.
      # The second condition is for daemons that do not have the first metric yet.
      - alert: PinwatchDeadlocked
        expr: pinwatch_deadlocked_threads > 0 or pinwatch_deadlocked_carriers > 0
        labels:
          severity: critical
        annotations:
          summary: "Threads of {{ $labels.main }}{{ with $labels.pod }} in pod {{ $labels.namespace }}/{{ . }}{{ end }} on {{ $labels.instance }} are deadlocked"
          description: "It will not end by itself. Run `pinwatch check {{ or $labels.pod $labels.pid }}` on the host to see who waits for whom, and then restart the JVM."

      # This measures harm whatever its cause, so a busy service that keeps up does not fire it.
      # The histogram has only the waits that have ended, and the second condition covers the others.
      - alert: PinwatchCarrierWait
        expr: |
          histogram_quantile(0.9, rate(pinwatch_carrier_wait_seconds_bucket[2m])) > 0.1
          or pinwatch_oldest_carrier_wait_seconds > 5
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Virtual threads of {{ $labels.main }}{{ with $labels.pod }} in pod {{ $labels.namespace }}/{{ . }}{{ end }} on {{ $labels.instance }} wait {{ $value | humanizeDuration }} for a carrier{{ with printf `topk(1, rate(pinwatch_site_held_seconds_total{instance=%q, pid=%q, frame!='other'}[2m]) > 0)` $labels.instance $labels.pid | query }}, and carriers are held most in {{ with first . }}{{ or .Labels.app_frame .Labels.frame }}{{ end }}{{ end }}"
          description: "Run `pinwatch check {{ or $labels.pod $labels.pid }}` on the host for the cause, the code and its fix."

      # An average, so that one scrape with a milder verdict does not reset the `for` timer.
      - alert: PinwatchStarved
        expr: avg_over_time(pinwatch_verdict{verdict="starved"}[2m]) > 0.5
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "Virtual threads of {{ $labels.main }}{{ with $labels.pod }} in pod {{ $labels.namespace }}/{{ . }}{{ end }} on {{ $labels.instance }} queue behind held carriers{{ with printf `topk(1, rate(pinwatch_site_held_seconds_total{instance=%q, pid=%q, frame!='other'}[2m]) > 0)` $labels.instance $labels.pid | query }}, most of all in {{ with first . }}{{ or .Labels.app_frame .Labels.frame }}{{ end }}{{ end }}"
          description: "Run `pinwatch check {{ or $labels.pod $labels.pid }}` on the host for the call sites and their fixes."

      # Bursts of load cause both of these, so they must last longer than starvation.
      - alert: PinwatchSaturated
        expr: avg_over_time(pinwatch_verdict{verdict="saturated"}[2m]) > 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Virtual threads of {{ $labels.main }}{{ with $labels.pod }} in pod {{ $labels.namespace }}/{{ . }}{{ end }} on {{ $labels.instance }} queue for a CPU"
          description: "Run `pinwatch check {{ or $labels.pod $labels.pid }}` on the host to see what uses it."

      - alert: PinwatchBottlenecked
        expr: avg_over_time(pinwatch_verdict{verdict="bottlenecked"}[2m]) > 0.5
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Threads of {{ $labels.main }}{{ with $labels.pod }} in pod {{ $labels.namespace }}/{{ . }}{{ end }} on {{ $labels.instance }} pile up behind a bottleneck{{ with printf `topk(1, pinwatch_site_waiting_threads{instance=%q, pid=%q, frame!='other'} > 0)` $labels.instance $labels.pid | query }}, most of them in {{ with first . }}{{ or .Labels.app_frame .Labels.frame }}{{ end }}{{ end }}"
          description: "Run `pinwatch check {{ or $labels.pod $labels.pid }}` on the host to see what they wait for, and who has it."

      # The second condition leaves out a pool whose maximum equals its parallelism: that is full by design.
      - alert: PinwatchPoolNearMaximum
        expr: pinwatch_pool_size / pinwatch_pool_maximum >= 0.8 and pinwatch_pool_size > pinwatch_pool_parallelism
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "The carrier pool of {{ $labels.main }}{{ with $labels.pod }} in pod {{ $labels.namespace }}/{{ . }}{{ end }} on {{ $labels.instance }} is at {{ $value | humanizePercentage }} of its maximum"
          description: "At the maximum no spare carrier replaces one that blocks. Run `pinwatch check {{ or $labels.pod $labels.pid }}` on the host to see what they were started for."

      - alert: PinwatchBlind
        expr: |
          label_replace(up{job="pinwatch"} == 0, "reason", "down", "", "")
          or label_replace(rate(pinwatch_lost_records_total[2m]) > 0, "reason", "losing", "", "")
          or label_replace(pinwatch_jvms{state="omitted"} > 0, "reason", "omitted", "", "")
          or label_replace(pinwatch_jvms{state="refused"} > 0, "reason", "refused", "", "")
          or label_replace(pinwatch_verdict{verdict="unknown"} == 1, "reason", "unknown", "", "")
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "pinwatch on {{ $labels.instance }} may miss pinning ({{ $labels.reason }})"
          description: "Run `pinwatch list`, `sudo pinwatch doctor` and `journalctl -u pinwatch` on the host."
