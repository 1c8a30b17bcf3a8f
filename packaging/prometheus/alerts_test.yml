# promtool test rules alerts_test.yml
# A check with no exp_alerts expects the alert to be silent.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: one stall fires for five minutes, and neither a restart nor a busy machine does
    interval: 1m
    input_series:
      - series: 'perfguard_incidents_total{job="cache", instance="a", type="del", cause="on-cpu"}'
        values: 0 0 0 1x10
      - series: 'perfguard_incidents_total{job="cache", instance="b", type="del", cause="on-cpu"}'
        values: 7 7 7 0x10
      - series: 'perfguard_incidents_total{job="cache", instance="b", type="del", cause="preempted"}'
        values: 0+1x13
    alert_rule_test:
      - eval_time: 2m
        alertname: PerfguardIncident
      - eval_time: 3m
        alertname: PerfguardIncident
        exp_alerts:
          - exp_labels: {severity: warning, job: cache, instance: a, type: del, cause: on-cpu}
            exp_annotations:
              summary: "del was abnormally slow on a (on-cpu)"
              description: "Run 'perfguard report' on that host's store for the culprit and its stack."
      - eval_time: 9m
        alertname: PerfguardIncident

  - name: a hang fires until it ends
    interval: 1m
    input_series:
      - series: 'perfguard_overrun_seconds{job="cache", instance="a", type="del"}'
        values: 0 2 62 0
    alert_rule_test:
      - eval_time: 1m
        alertname: PerfguardUnitHung
      - eval_time: 2m
        alertname: PerfguardUnitHung
        exp_alerts:
          - exp_labels: {severity: critical, job: cache, instance: a, type: del}
            exp_annotations:
              summary: "del is hung on a"
              description: "A unit is over 10 s past its threshold, and still running. 'perfguard top' shows where."
      - eval_time: 3m
        alertname: PerfguardUnitHung

  - name: the machine's stalls add up over types, and a rare one is let pass
    interval: 1m
    input_series:
      - series: 'perfguard_incidents_total{job="cache", instance="a", type="del", cause="preempted"}'
        values: 0 0 0 1 2 3
      - series: 'perfguard_incidents_total{job="cache", instance="a", type="get", cause="preempted"}'
        values: 0 0 0 1 2 3
      - series: 'perfguard_incidents_total{job="cache", instance="b", type="get", cause="preempted"}'
        values: 0 0 0 1 1 1
    alert_rule_test:
      - eval_time: 3m
        alertname: PerfguardMachineStalls
      - eval_time: 5m
        alertname: PerfguardMachineStalls
        exp_alerts:
          - exp_labels: {severity: warning, job: cache, instance: a, cause: preempted}
            exp_annotations:
              summary: "The machine keeps holding up a (preempted)"
              description: "The program is not at fault. Look at CPU quotas, other load, the hypervisor and freezers."

  - name: a storm fires
    interval: 1m
    input_series:
      - series: 'perfguard_unexamined_overruns_total{job="cache", instance="a"}'
        values: 0 0 900
    alert_rule_test:
      - eval_time: 1m
        alertname: PerfguardStorm
      - eval_time: 2m
        alertname: PerfguardStorm
        exp_alerts:
          - exp_labels: {severity: warning, job: cache, instance: a}
            exp_annotations:
              summary: "Units overrun too fast to examine on a"
              description: "The program is overloaded, or its profile no longer fits. See 'perfguard refine'."

  - name: only a target that was a supervisor is missed
    interval: 1m
    input_series:
      - series: 'up{job="cache", instance="a"}'
        values: 1 1 0x5
      - series: 'perfguard_info{job="cache", instance="a", program="redis-server"}'
        values: 1 1 stale
      - series: 'up{job="cache", instance="b"}'
        values: 1 1 0x5
    alert_rule_test:
      - eval_time: 3m
        alertname: PerfguardDown
      - eval_time: 4m
        alertname: PerfguardDown
        exp_alerts:
          - exp_labels: {severity: warning, job: cache, instance: a}
            exp_annotations:
              summary: "The supervisor of a does not answer"
              description: "Either the program has ended, or it runs on unguarded."

  - name: learning may take a while, but not for ever
    interval: 1m
    input_series:
      - series: 'perfguard_guarding{job="cache", instance="a"}'
        values: 0x40
      - series: 'perfguard_guarding{job="cache", instance="b"}'
        values: 0x10 1x30
    alert_rule_test:
      - eval_time: 29m
        alertname: PerfguardNotGuarding
      - eval_time: 31m
        alertname: PerfguardNotGuarding
        exp_alerts:
          - exp_labels: {severity: warning, job: cache, instance: a}
            exp_annotations:
              summary: "a still has no profile"
              description: "It has had too little traffic to learn from, or no unit was found. See its standard error."

  - name: an agent's trouble is named
    interval: 1m
    input_series:
      - series: 'perfguard_agent_troubles_total{job="cache", instance="a", trouble="no-slot"}'
        values: 0 3
    alert_rule_test:
      - eval_time: 0m
        alertname: PerfguardPartlyGuarded
      - eval_time: 1m
        alertname: PerfguardPartlyGuarded
        exp_alerts:
          - exp_labels: {severity: info, job: cache, instance: a, trouble: no-slot}
            exp_annotations:
              summary: "Part of a goes unguarded (no-slot)"
              description: "Its standard error says what to allow."

  - name: unguarded clients are told of, but not an upgrade's few minutes
    interval: 1m
    input_series:
      - series: 'perfguard_unguarded_clients{job="cache", instance="a"}'
        values: 1x20
      - series: 'perfguard_unguarded_processes{job="cache", instance="a"}'
        values: 0x20
      - series: 'perfguard_unguarded_clients{job="cache", instance="b"}'
        values: 0x20
      - series: 'perfguard_unguarded_processes{job="cache", instance="b"}'
        values: 0x15 3x5
    alert_rule_test:
      - eval_time: 20m
        alertname: PerfguardClientsUnguarded
        exp_alerts:
          - exp_labels: {severity: warning, job: cache, instance: a}
            exp_annotations:
              summary: "Clients of a are served unguarded"
              description: "Their stalls will be missed. Its standard error says why."

  - name: a watchdog may be late once
    interval: 1m
    input_series:
      - series: 'perfguard_watchdog_delay_seconds{job="cache", instance="a"}'
        values: 0 5+60x4
      - series: 'perfguard_watchdog_delay_seconds{job="cache", instance="b"}'
        values: 0 0 0 5 0
    alert_rule_test:
      - eval_time: 2m
        alertname: PerfguardWatchdogLate
      - eval_time: 3m
        alertname: PerfguardWatchdogLate
        exp_alerts:
          - exp_labels: {severity: warning, job: cache, instance: a}
            exp_annotations:
              summary: "The watchdog of a is not running on time"
              description: "Incidents will lack their stacks."

  - name: a store may be locked for a moment
    interval: 1m
    input_series:
      - series: 'perfguard_store_failures_total{job="cache", instance="a"}'
        values: 0+60x10
      - series: 'perfguard_store_failures_total{job="cache", instance="b"}'
        values: 0 2x10
    alert_rule_test:
      - eval_time: 4m
        alertname: PerfguardStoreFailing
      - eval_time: 7m
        alertname: PerfguardStoreFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: cache, instance: a}
            exp_annotations:
              summary: "a cannot write its store"
              description: "The disk is full, or something holds the store locked."

  - name: a hook that is only rate-limited is not failing
    interval: 1m
    input_series:
      - series: 'perfguard_hooks_total{job="cache", instance="a", result="timed-out"}'
        values: 0 0 1
      - series: 'perfguard_hooks_total{job="cache", instance="b", result="skipped"}'
        values: 0 5 9
    alert_rule_test:
      - eval_time: 1m
        alertname: PerfguardHookFailing
      - eval_time: 2m
        alertname: PerfguardHookFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: cache, instance: a, result: timed-out}
            exp_annotations:
              summary: "The --on-incident command of a is failing (timed-out)"
              description: "Its output is on perfguard's standard error."
