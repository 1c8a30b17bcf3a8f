# DESCRIPTION

Tries each facility that perfguard uses, such as perf events, the PMU, the
simulator and ptrace. For each that fails, it says what needs it and the change
that would allow it. It changes nothing itself.

Run it as the same user, and in the same container, as the command whose failure
it is to explain.

# EXAMPLES

See what this user may do:

```
perfguard doctor
```

Name only what does not work:

```
perfguard doctor --format=json | jq -r 'select(.works | not).facility'
```

# SEE ALSO

*perfguard*(1), *perf_event_open*(2), *ptrace*(2)

_counters.md_ and _safety.md_ in _@DOCDIR@_
