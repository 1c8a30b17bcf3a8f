# DESCRIPTION

Runs _PROGRAM_, samples each thread's counts at a fixed period, and writes them
as CSV. Other processes add nothing to a sample.

It uses the CPU's events if it has them all; otherwise the simulated PMU, or, if
that is not installed, software events. It says which. A model fits only samples
with the events, the period and the source that it was trained on.

The default events see control flow. For a change that alters only data
accesses, add *L1-dcache-load-misses* and *dTLB-load-misses*.

# EXAMPLES

Sample a healthy run:

```
perfguard detect collect -o healthy1.csv -- gzip -kf day1.log
```

Sample its data accesses, each 100,000 instructions:

```
perfguard detect collect -c 100000 -o accesses.csv \\
    -e L1-dcache-load-misses,dTLB-load-misses -- gzip -kf day1.log
```

# SEE ALSO

*perfguard-detect*(1), *perfguard-detect-train*(1), *perfguard-audit-events*(1)

_detect.md_ and _simulator.md_ in _@DOCDIR@_
