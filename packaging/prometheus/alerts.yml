# Add this file to rule_files in prometheus.yml. docs/fleet.md describes the metrics.
groups:
  - name: perfguard
    rules:
      - alert: PerfguardIncident
        expr: increase(perfguard_incidents_total{cause!~"preempted|stopped"}[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.type }} was abnormally slow on {{ $labels.instance }} ({{ $labels.cause }})"
          description: "Run 'perfguard report' on that host's store for the culprit and its stack."

      - alert: PerfguardUnitHung
        expr: perfguard_overrun_seconds > 10
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.type }} is hung on {{ $labels.instance }}"
          description: "A unit is over 10 s past its threshold, and still running. 'perfguard top' shows where."

      - alert: PerfguardMachineStalls
        expr: sum without (type) (increase(perfguard_incidents_total{cause=~"preempted|stopped"}[5m])) >= 5
        labels:
          severity: warning
        annotations:
          summary: "The machine keeps holding up {{ $labels.instance }} ({{ $labels.cause }})"
          description: "The program is not at fault. Look at CPU quotas, other load, the hypervisor and freezers."

      - alert: PerfguardStorm
        expr: increase(perfguard_unexamined_overruns_total[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "Units overrun too fast to examine on {{ $labels.instance }}"
          description: "The program is overloaded, or its profile no longer fits. See 'perfguard refine'."

      - alert: PerfguardDown
        expr: up == 0 and on (job, instance) present_over_time(perfguard_info[1h])
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "The supervisor of {{ $labels.instance }} does not answer"
          description: "Either the program has ended, or it runs on unguarded."

      - alert: PerfguardNotGuarding
        expr: perfguard_guarding == 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} still has no profile"
          description: "It has had too little traffic to learn from, or no unit was found. See its standard error."

      - alert: PerfguardPartlyGuarded
        expr: perfguard_agent_troubles_total > 0
        labels:
          severity: info
        annotations:
          summary: "Part of {{ $labels.instance }} goes unguarded ({{ $labels.trouble }})"
          description: "Its standard error says what to allow."

      - alert: PerfguardClientsUnguarded
        expr: perfguard_unguarded_clients + perfguard_unguarded_processes > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Clients of {{ $labels.instance }} are served unguarded"
          description: "Their stalls will be missed. Its standard error says why."

      - alert: PerfguardWatchdogLate
        expr: perfguard_watchdog_delay_seconds > 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "The watchdog of {{ $labels.instance }} is not running on time"
          description: "Incidents will lack their stacks."

      - alert: PerfguardStoreFailing
        expr: increase(perfguard_store_failures_total[2m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot write its store"
          description: "The disk is full, or something holds the store locked."

      - alert: PerfguardHookFailing
        expr: increase(perfguard_hooks_total{result=~"failed|timed-out"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "The --on-incident command of {{ $labels.instance }} is failing ({{ $labels.result }})"
          description: "Its output is on perfguard's standard error."
