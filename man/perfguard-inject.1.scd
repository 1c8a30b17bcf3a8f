# DESCRIPTION

Writes a copy of _BINARY_ with its guards and its profile inside, for a vendor
or a packager to ship. The copy needs no launcher and no *LD_PRELOAD*, and
nothing writes to its code. It keeps the original's addresses and build ID, so
debug files still apply, but not its set-ID bits or capabilities.

*inject* says what the copy cannot cover. If guards lie in a library, inject
that too, with the same profile.

# ENVIRONMENT

*PERFGUARD_STORE*
	Read by the copy. If it names a store, the copy starts a supervisor that
	reports there. If it is unset or empty, or the copy gains privileges as it
	starts, the copy behaves as the original.

# EXAMPLES

Build the guards into Redis, and run it:

```
mkdir dist
perfguard inject -p redis.json -o dist/redis-server /usr/bin/redis-server
PERFGUARD_STORE=incidents.db dist/redis-server
```

# SEE ALSO

*perfguard*(1), *perfguard-learn*(1), *perfguard-run*(1), *perfguard-report*(1)

_inject.md_ in _@DOCDIR@_
