# DESCRIPTION

Reads saved output of *perf-stat*(1), and gives each block of counts the verdict
that *perfguard-stat*(1) would. If the counts cannot decide, it names the events
to add.

It reads text, *-x* and *-j*, with or without *-I* and *-r*, in any locale, and
passes over the prompts and other output in pasted text. A _FILE_ of *-* is
standard input. If one file cannot be read, the others are still explained.

# EXAMPLES

Explain counts that perf saved, here or on another machine:

```
perf stat -d -o saved.txt gzip -t big.log.gz
perfguard explain saved.txt
```

# SEE ALSO

*perfguard*(1), *perfguard-stat*(1)

_diagnosis.md_ in _@DOCDIR@_
