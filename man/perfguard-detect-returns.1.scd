# DESCRIPTION

A CPU predicts each return from the call that matched it. Code that is strung
together from returns has no such calls, so its returns are mispredicted, a few
instructions apart. This runs _PROGRAM_, and flags _M_ mispredicted returns that
come within _T_ instructions of one thread.

The plain rule believes the count of instructions, which page faults can
inflate. The corrected rule takes off what *perfguard-audit*(1) measured, and
leaves a window unjudged if the error is too large to tell.

This is a signal, not a security boundary. It stops nothing, ordinary code can
raise it, and a chain of fewer or longer pieces passes it.

# EXAMPLES

See which limits an ordinary program would trip, with no PMU:

```
perfguard detect returns --simulate -m 4,6,8 --summary -- gzip -t big.log.gz
```

# SEE ALSO

*perfguard-detect*(1), *perfguard-audit*(1)

_return-chains.md_ and _simulator.md_ in _@DOCDIR@_
