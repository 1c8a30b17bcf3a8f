# DESCRIPTION

Tells which events are worth counting in _PROGRAM_. It runs the program several
times for each group of events that fits the counters, and shows how well each
event repeats, how they correlate, and a small set that carries most of the
information. The program must succeed each time, and what it prints goes to
standard error.

Given recordings of healthy and abnormal runs instead, it ranks their events by
how well each tells the two apart. It reads the same files as
*perfguard-detect-train*(1).

# EXAMPLES

Choose events for a program:

```
perfguard audit events -- gzip -kf big.log
```

Rank the events of two recordings:

```
perfguard audit events --healthy healthy1.csv --abnormal odd.csv
```

# SEE ALSO

*perfguard*(1), *perfguard-audit*(1), *perfguard-detect*(1)

_audit.md_ in _@DOCDIR@_
