# DESCRIPTION

Runs _PROGRAM_ under guard. Each unit that overruns its threshold is added to
the store as an incident. It is announced on standard error when it ends, or
once it is a second over. A problem that recurs is announced again only now and
then, or when it is twice as bad.

With no profile, *run* first learns one from the program's own traffic, which
takes about ten seconds of load and slows the program for the first few. It
saves that profile, so the next run guards at once. If the program is a newer
build than a profile's, *run* finds the guards again, and says what it could not
carry over.

If the program cannot be guarded, *run* warns and starts it unguarded, unless
*--strict* is given.

The program keeps the standard streams, the terminal and job control, and
signals are passed on to it. If it daemonises, *run* returns, and a supervisor
stays until the last guarded process ends. If the supervisor dies or the disk
fills, the program runs on.

# ENVIRONMENT

*XDG_CACHE_HOME*
	Replaces _~/.cache_, if it is an absolute path.

# FILES

_~/.cache/perfguard/_
	The profiles that it learned, one for each build and list of arguments.

# EXAMPLES

Guard a server, with no training step:

```
perfguard run -- redis-server
```

Guard it by a profile, and serve metrics on 127.0.0.1:

```
perfguard run -p redis.json --metrics 9464 -- redis-server
```

Keep each incident's JSON in a log:

```
perfguard run --on-incident 'cat >>incidents.log' -- redis-server
```

# SEE ALSO

*perfguard*(1), *perfguard-learn*(1), *perfguard-attach*(1),
*perfguard-report*(1), *perfguard-top*(1)

_usage.md_, _fleet.md_ and _safety.md_ in _@DOCDIR@_
