# DESCRIPTION

Samples a program, with its threads and children, and adds the recording to a
store, for *perfguard-report*(1) to show. Stacks are whole even in stripped
binaries without frame pointers. They are unwound and added up as they arrive,
so a recording is small and holds none of the program's memory.

The recording is saved as it grows, and may be read meanwhile. The summary says
how many samples were lost, and how far a sample may lie from its cause.

# EXAMPLES

Find a program's hot functions:

```
perfguard record -- gzip -c big.log >/dev/null
perfguard report
```

Sample a running server for five seconds:

```
perfguard record -p $(pidof redis-server) -- sleep 5
```

Find where branches are mispredicted, with no PMU:

```
perfguard record --simulate -e branch-misses -- gzip -t big.log.gz
```

# SEE ALSO

*perfguard*(1), *perfguard-report*(1), *perfguard-stat*(1),
*perfguard-doctor*(1)

_record.md_ and _simulator.md_ in _@DOCDIR@_
