# DESCRIPTION

Compares two profiles, or two stores, type by type, and tells which types became
slower. A type needs 30 units on each side. Profiles also show the calls that
are new or more frequent. Stores match types by name, so run both builds with
one profile.

Two runs on a shared machine differ by more than chance explains. So each type
is held against the shift of the others, and a shift that they all share is a
regression only if it is very large, or with *--absolute*.

# EXAMPLES

Fail a release if any type is surely more than 20% slower:

```
perfguard diff --tolerance 20 old.json new.json
```

Compare two stores from one quiet machine, as a web page:

```
perfguard diff --absolute --format=html old.db new.db >diff.html
```

# SEE ALSO

*perfguard*(1), *perfguard-learn*(1), *perfguard-refine*(1)

_profiles.md_ in _@DOCDIR@_
