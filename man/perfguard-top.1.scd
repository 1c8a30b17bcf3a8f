# DESCRIPTION

Shows, once a second, what the runs that write _STORE_ are doing: each type's
rate, latency and threshold, the units that are overrunning now, and recent
incidents. The default is _perfguard.db_. Run it as the store's owner or as
root, in the supervisor's network namespace. With no supervisor in reach, it
shows what the store holds.

# KEYS

*Up*, *Down*, *k*, *j*, *Page Up*, *Page Down*, *Home*, *End*
	Choose an incident, or scroll.

*Enter*
	Open the incident. *Left* and *Right* then go to the newer and the older.

*t*
	List all types.

*w*
	Switch between percentiles of the last 10 seconds and of the whole run.

*Escape*
	Go back.

*q*
	Go back, or quit.

# ENVIRONMENT

*NO_COLOR*
	Turns colour off, unless it is empty.

# EXAMPLES

Watch the run that writes _incidents.db_:

```
perfguard top incidents.db
```

# SEE ALSO

*perfguard*(1), *perfguard-run*(1), *perfguard-report*(1)

_top.md_ in _@DOCDIR@_
