# DESCRIPTION

Starts _PROGRAM_, and learns from whatever load you send it. Mix all ordinary
kinds of request from the start; 12 seconds are enough.

*learn* first traces every function, which slows the program. It then times the
types that it found, with only their guards in place, and says when it has seen
enough. Stop the program, or press Ctrl-C, and it writes the profile. A longer
run only makes the thresholds surer. If it finds no unit, an existing profile
stays as it was.

_PROGRAM_ may be a launcher, such as a shell script, and may fork or daemonise.
The profile is of the one executable that served the load.

With *--save-trace* it also writes the traced calls, and *--replay* learns again
from that file without the program or its load. The program's files must still
be the same builds. The thresholds then come from traced units, which run slower.

# EXAMPLES

Learn Redis. Send it load from another terminal, and then press Ctrl-C:

```
perfguard learn -o redis.json -- redis-server
```

Allow thresholds as low as 2 ms, and trace for 5 seconds because the load brings
its kinds of request one after another:

```
perfguard learn -o redis.json --floor 2ms --trace 5s -- redis-server
```

# SEE ALSO

*perfguard*(1), *perfguard-run*(1), *perfguard-show*(1), *perfguard-refine*(1)

_usage.md_ and _learning.md_ in _@DOCDIR@_
