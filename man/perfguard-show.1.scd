# DESCRIPTION

Lists a profile's loops, its types with their thresholds, its guards, and how
many sites were refused as unsafe to patch. A word after each threshold says
what it rests on, such as the floor, or few samples.

A type is named after its most telling function, which in a stripped program may
be an offset. The profile is JSON: you may edit a type's *name* and
*threshold_ms*, or give it *"muted": true* so that it raises no incidents.

*--why* lists each loop that learning saw, the call sites and waits that it
weighed there, and why each lost. Send it along when you report a wrong marker.

# EXAMPLES

Check what was learned:

```
perfguard show redis.json
```

# SEE ALSO

*perfguard*(1), *perfguard-learn*(1), *perfguard-refine*(1), *perfguard-diff*(1)

_usage.md_, _profiles.md_ and _formats.md_ in _@DOCDIR@_
