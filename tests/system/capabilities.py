"""What a test may need of the machine. No probe runs perfguard, so none of its faults can pass for a skip."""

import functools
import json
import os
import re
import resource
import shutil
import socket
import struct
import subprocess
from pathlib import Path

import pytest
from cgroups import own_cgroup
from harness import BUILD, ROOT, SCRATCH, compiled

NAMESPACES = ["--mount", "--pid", "--net", "--uts", "--ipc", "--cgroup"]
INSTALLED = "/usr/local/lib/perfguard/perfguard"
BASH_COMPLETION = Path("/usr/share/bash-completion/bash_completion")
PROGRAMS = "bash", "dpkg", "ld.lld", "man", "perf", "promtool", "redis-server", "scdoc", "tmux", "zsh"


def status_of(*argv):
    return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=False).returncode


def can_unshare(*options):
    return status_of("unshare", *options, "--fork", "true") == 0


def can_open(kind):
    status = status_of(compiled("counters/open_event.c"), kind)
    assert status != 2, f"no such kind of event: {kind}"
    return status == 0


def can_confine(restriction):
    return status_of(compiled("safety/confine.c"), restriction, "--", "true") != 77


def sysctl(name, absent=""):
    path = Path("/proc/sys", *name.split("."))
    return path.read_text().strip() if path.exists() else absent


def can_trace():
    with subprocess.Popen(["sleep", "30"]) as sleeper:
        try:
            open(f"/proc/{sleeper.pid}/mem", "rb").close()
        except PermissionError:
            return False
        finally:
            sleeper.kill()
    # Yama lets anyone trace a child, such as that one, but `attach` is no parent.
    return has("root") or has("user-ptrace")


def can_make_cgroup(controller):
    try:
        with own_cgroup(controller):
            return True
    except (LookupError, OSError):
        return False


def sees_kernel_addresses():
    with open("/proc/kallsyms") as symbols:
        return has("root") and any(int(line.split()[0], 16) for line in symbols)


def writes_core_files():
    is_unlimited = resource.getrlimit(resource.RLIMIT_CORE)[1] == resource.RLIM_INFINITY
    return is_unlimited and sysctl("kernel.core_pattern").startswith("core")


def has_default_prefix():
    return json.loads((BUILD / "meson-info" / "intro-installed.json").read_text())[str(BUILD / "perfguard")] == INSTALLED


def has_tracepoints():
    script = "mount -t tracefs none /sys/kernel/tracing; test -e /sys/kernel/tracing/events/sched/sched_waking"
    is_on_host = os.readlink("/proc/self/ns/pid") == "pid:[4026531836]"
    may_open = is_on_host and has("cpu-events") and has("unfiltered")
    return may_open and status_of("unshare", "--mount", "sh", "-c", script) == 0


def has_unix_diagnostics():
    netlink_sock_diag, by_family, is_request = 4, 20, 1
    kernel = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, netlink_sock_diag)
    with kernel, socket.socket(socket.AF_UNIX) as subject:
        inode = os.fstat(subject.fileno()).st_ino
        kernel.send(struct.pack("IHHIIB3xIIIq", 40, by_family, is_request, 0, 0, socket.AF_UNIX, 0, inode, 0, -1))
        return struct.unpack_from("4xH", kernel.recv(1000)) == (by_family,)


def can_hide_processes():
    """Before Linux 5.8, an option of one mount of /proc changes them all."""
    release = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    mount = "mount", "-t", "proc", "-o", "hidepid=2", "proc", "/proc"
    return release >= (5, 8) and status_of("unshare", "--mount", *mount) == 0


# Each name has what it means, and its probe.
CAPABILITIES = {
    "root": ("root", lambda: os.geteuid() == 0),
    "setuid": ("root, and set-user-ID files", lambda: has("root") and not os.statvfs(SCRATCH).f_flag & os.ST_NOSUID),
    "ptrace": ("the right to attach to this user's processes", can_trace),
    "user-ptrace": ("Yama to let ordinary users attach", lambda: sysctl("kernel.yama.ptrace_scope", "0") == "0"),
    "perf-events": ("perf_event_open", lambda: can_open("software")),
    "counters": ("a PMU", lambda: can_open("cycles")),
    "breakpoints": ("hardware breakpoints", lambda: can_open("breakpoint")),
    "cpu-events": ("the right to count a whole CPU", lambda: can_open("whole-cpu")),
    "lost-counts": ("perf events that count their lost samples (Linux 6.0)", lambda: can_open("lost-count")),
    "paranoid-2": ("kernel.perf_event_paranoid at 2", lambda: sysctl("kernel.perf_event_paranoid") == "2"),
    "kallsyms": ("root, and sight of the kernel's addresses", sees_kernel_addresses),
    "tracepoints": ("root on the host, and tracefs", has_tracepoints),
    "unix-diag": ("a kernel that tells a Unix socket's peer", has_unix_diagnostics),
    "proc-children": ("/proc/PID/task/TID/children", Path("/proc/thread-self/children").exists),
    "proc-sched": ("/proc/PID/sched", Path("/proc/self/sched").exists),
    "seccomp": ("seccomp filters", lambda: can_confine("refuse=ptrace")),
    "unfiltered": ("to start under no seccomp filter", lambda: "Seccomp:\t0" in Path("/proc/self/status").read_text()),
    "mdwe": ("PR_SET_MDWE (Linux 6.3)", lambda: can_confine("mdwe")),
    "namespaces": ("root, and the right to make namespaces", lambda: has("root") and can_unshare(*NAMESPACES)),
    "user-namespaces": ("user namespaces", lambda: can_unshare("--map-root-user", "--pid", "--mount-proc")),
    "time-namespaces": ("root, and time namespaces (Linux 5.6)", lambda: can_unshare("--time", "--monotonic=-5")),
    "hidepid": ("root, and a /proc with options of its own (Linux 5.8)", can_hide_processes),
    "cgroup2": ("the right to make a cgroup of version 2", lambda: can_make_cgroup(None)),
    "cgroup1-freezer": ("the right to make a freezer cgroup of version 1", lambda: can_make_cgroup("freezer")),
    "two-cpus": ("two CPUs", lambda: len(os.sched_getaffinity(0)) >= 2),
    "core-files": ("core files in the working folder", writes_core_files),
    "old-glibc": ("an old glibc, named by TEST_SYSROOT", lambda: os.path.isdir(os.environ.get("TEST_SYSROOT", ""))),
    "arm64-guest": ("Debian's arm64 kernel and libraries", lambda: status_of(ROOT / "scripts" / "arm64-build") != 77),
    "git-checkout": ("a git checkout", (ROOT / ".git").exists),
    "default-prefix": ("build/ to be configured for /usr/local", has_default_prefix),
    "bash-completion": ("bash-completion", BASH_COMPLETION.exists),
} | {program: (f"the program {program}", functools.partial(shutil.which, program)) for program in PROGRAMS}


def required():
    return os.environ.get("TEST_REQUIRE", "").replace(",", " ").split()


@functools.cache
def has(name):
    _, probe = CAPABILITIES[name]
    return bool(probe())


def need(*names):
    """Skips the test if the machine lacks one of these, or fails it if TEST_REQUIRE lists that one."""
    lacking = [name for name in names if not has(name)]
    reason = "needs " + "; ".join(f"{CAPABILITIES[name][0]} [{name}]" for name in lacking)
    if set(lacking) & set(required()):
        pytest.fail(f"{reason}, and TEST_REQUIRE forbids a skip", pytrace=False)
    if lacking:
        pytest.skip(reason)
