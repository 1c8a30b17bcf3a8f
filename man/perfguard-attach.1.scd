# DESCRIPTION

Guards the running process _PID_, and its descendants that run the same
executable, with no restart. Their threads are paused for some milliseconds
while the guards go in. Incidents are announced and stored as by
*perfguard-run*(1), and with no profile one is learned in the same way.

On SIGINT, SIGTERM or SIGHUP, *attach* restores the program's code byte for byte
and leaves it running.

It needs Linux 5.6, glibc 2.28 in the program, and the right to trace it: root,
or the same user where Yama's *ptrace_scope* is 0. For a program in a container,
run it on the host, and give the host's ID of the program itself.

The systemd unit *perfguard@*_NAME_ attaches to the main process of the service
_NAME_, such as *redis-server*. Start it with *systemctl enable --now*, and give
it options by setting *OPTIONS* in its environment with *systemctl edit*.

# ENVIRONMENT

*XDG_CACHE_HOME*
	Replaces _~/.cache_, if it is an absolute path.

# FILES

_~/.cache/perfguard/_
	The profiles that it learned, one for each build and list of arguments.

_/var/lib/perfguard/NAME.db_
	The store of *perfguard@*_NAME_.

_/var/cache/perfguard/_
	The profiles that those units learned.

# EXAMPLES

Guard a running server until Ctrl-C:

```
perfguard attach $(pidof redis-server)
```

Guard it by a profile, for a minute:

```
timeout 60 perfguard attach -p redis.json $(pidof redis-server)
```

# SEE ALSO

*perfguard*(1), *perfguard-run*(1), *perfguard-report*(1),
*perfguard-doctor*(1), *ptrace*(2)

_attach.md_, _systemd.md_ and _safety.md_ in _@DOCDIR@_
