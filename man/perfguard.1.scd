# DESCRIPTION

perfguard learns from a running binary what its requests are and how long each
kind should take. When one overruns, it tells which kind it was, which function
held it, and why, from stacks taken while it was still slow. It needs no source,
symbols or root. It guards dynamically linked glibc programs on x86-64.

It also counts and samples CPU events, explains them, measures whether they can
be trusted, and detects abnormal behaviour. Each command has a page of its own,
and *perfguard help* _COMMAND_ gives a summary.

These pages use a few words in a fixed sense:

*unit*
	One turn of an event loop: a request, a key press, a timer.

*type*
	A kind of unit, known by its calls. It has a name and a threshold.

*guard*
	A patched site that starts a unit or tells its type.

*profile*
	A JSON file of a program's guards, types and thresholds.

*incident*
	A unit that overran its type's threshold, with the evidence.

*culprit*
	The function that best explains the overrun.

*store*
	An SQLite file of incidents, latency histograms and recordings.

*supervisor*
	The perfguard process that watches the program from outside.

# VALUES

_N_
	A whole number, such as 50000, 50,000 or 5e4.

_DURATION_
	A number with *us*, *ms*, *s*, *m* or *h*. Each option says what a bare
	number means.

_SIZE_
	A number with *K*, *M* or *G*, which are powers of 1,024.

*-o* never replaces a store, a profile, a model, a program or a perf.data with a
file of another kind. For *stat*, *detect collect* and *detect returns*, *-o -*
is standard output.

# ENVIRONMENT

*XDG_CACHE_HOME*
	Replaces _~/.cache_, if it is an absolute path.

*NO_COLOR*
	Turns colour off, unless it is empty.

# FILES

_perfguard.db_
	The default store, in the current folder.

_~/.cache/perfguard/_
	Profiles that were learned from live traffic, and saved audits. Any of
	them may be deleted.

_/var/lib/perfguard/_, _/var/cache/perfguard/_
	The stores and the profiles of services that are guarded by the systemd
	unit *perfguard@.service*. See *perfguard-attach*(1).

# EXAMPLES

Learn a server under ordinary load, and press Ctrl-C. Then guard it, and read
what went wrong:

```
perfguard learn -o redis.json -- redis-server
perfguard run -p redis.json -o incidents.db -- redis-server
perfguard report incidents.db
```

See what this machine allows, and how to allow more:

```
perfguard doctor
```

# SEE ALSO

*perf*(1), *strace*(1)

The manual, which has a page for each topic, is in _@DOCDIR@_.
