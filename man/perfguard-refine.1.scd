# DESCRIPTION

Improves a profile with what _STORE_ has seen, and prints what changed. Each
type with at least 30 healthy units there gets its threshold afresh, but none is
raised so far as to hide an incident that was not accepted. Names and thresholds
that were edited by hand stay.

An incident that is accepted as normal becomes a type of its own, with a guard
that tells it from the old type, which keeps its threshold. For that, the
program's binary must be at hand.

With *--for*, it finds the guards again in another build of the program, and
says which types were lost. The old binary is not needed.

# EXAMPLES

Set the thresholds from production:

```
perfguard refine -p redis.json -o new.json incidents.db
```

Accept incident 1 as normal, in place:

```
perfguard refine -p redis.json -o redis.json --accept 1 incidents.db
```

Carry the profile over after an upgrade:

```
perfguard refine -p redis.json -o new.json --for /usr/bin/redis-server
```

# SEE ALSO

*perfguard*(1), *perfguard-learn*(1), *perfguard-show*(1), *perfguard-diff*(1)

_profiles.md_ in _@DOCDIR@_
