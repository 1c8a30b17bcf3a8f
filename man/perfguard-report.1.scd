# DESCRIPTION

Lists the incidents in stores, grouped by culprit, the costliest first, and
shows the worst of each in full. Several stores are merged, as the hosts of a
fleet. A store may be read while it is being written. The default is
_perfguard.db_.

It also shows what *perfguard record* and *perfguard detect watch* stored, and
reads the files of *perf record*; *-* is standard input. Once *perfguard run*
has used a store, formats other than text give only its incidents, unless an
option asks for something else.

Each incident has a cause:

*on-cpu*
	Computing, in the program or in the kernel on its behalf.

*blocked*
	Waiting in a system call.

*paging*
	Page faults.

*preempted*
	But for waiting for a CPU, the unit would have met its threshold.

*stopped*
	Likewise, but for SIGSTOP, a debugger or a freezer.

*unknown*
	The unit ended before it could be looked at.

*--incident* leaves out the host's name, the peer's address and paths. No other
output is redacted.

# ENVIRONMENT

*DEBUGINFOD_URLS*
	Servers to ask for the debug files that name stripped functions.

*NO_COLOR*
	Turns colour off, unless it is empty.

# EXAMPLES

What blocked in the last quarter of an hour:

```
perfguard report --since 15m --cause blocked
```

One incident, to paste into a bug report:

```
perfguard report --incident 1
```

A web page of many hosts' incidents:

```
perfguard report --format=html hosts/*.db >incidents.html
```

A flame graph of the last recording:

```
perfguard report --recording last --format=svg >flame.svg
```

# SEE ALSO

*perfguard*(1), *perfguard-run*(1), *perfguard-record*(1), *perfguard-top*(1),
*perfguard-refine*(1)

_report.md_, _html.md_, _record.md_ and _formats.md_ in _@DOCDIR@_
