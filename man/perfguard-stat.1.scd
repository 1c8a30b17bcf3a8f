# DESCRIPTION

Counts the CPU events of a program, with its threads and children, and says what
limits its speed: *branches*, *l1-cache*, *memory*, *front-end* or *compute*; or
else *balanced*, or *unknown*. It gives the evidence, and what to try.

Events are spelled as for *perf-stat*(1) or libpfm4. The default is those that a
verdict needs. A count that is not known is never shown as 0, and one that was
scaled or simulated says so. After *perfguard audit*, counts carry its verdicts.

Most virtual machines have no PMU. There, *--simulate* counts on a model of a
CPU, which needs Valgrind and has no cycles.

# ENVIRONMENT

*SYSFS_PATH*
	Replaces _/sys_, where the PMUs are described.

# EXAMPLES

Find what limits a program, with a PMU and without:

```
perfguard stat -- gzip -c big.log >/dev/null
perfguard stat --simulate -- gzip -c big.log >/dev/null
```

The mean and the spread of ten runs:

```
perfguard stat -r 10 -e task-clock,page-faults -- gzip -t big.log.gz
```

A running server, each second for five:

```
perfguard stat -I 1s -p $(pidof redis-server) -- sleep 5
```

# SEE ALSO

*perfguard*(1), *perfguard-explain*(1), *perfguard-record*(1),
*perfguard-audit*(1), *perfguard-doctor*(1), *perf_event_open*(2)

_counters.md_, _diagnosis.md_ and _simulator.md_ in _@DOCDIR@_
