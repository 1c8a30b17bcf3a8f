# DESCRIPTION

Measures how far this machine's counts can be believed. It runs code whose
counts are known, and judges each event *exact*, *biased*, *noisy*, *dead* or
*unsupported*. It also measures what interrupts and page faults add to a count,
how late samples come, and what multiplexing costs. It needs no root, changes no
setting, and takes a few seconds.

The verdicts are saved. From then on the other commands mark the counts that
rest on a noisy or dead event, and give corrected counts beside the raw ones.

With *--from*, it judges runs that were recorded elsewhere, and saves nothing.

# ENVIRONMENT

*XDG_CACHE_HOME*
	Replaces _~/.cache_, if it is an absolute path.

# FILES

_~/.cache/perfguard/audit-\*.json_
	The verdicts, for one CPU model, microcode and kernel. Delete the file to
	forget them.

# EXAMPLES

Audit the usual events:

```
perfguard audit
```

Plant a fault in the simulated PMU, and see it found:

```
perfguard audit --simulate --sim-fault-extra=3 -e instructions --no-save
```

Judge recorded runs of a program whose true count is known:

```
perfguard audit --from runs.csv --true instructions=1000000
```

# SEE ALSO

*perfguard*(1), *perfguard-stat*(1), *perfguard-doctor*(1)

_audit.md_ and _simulator.md_ in _@DOCDIR@_
