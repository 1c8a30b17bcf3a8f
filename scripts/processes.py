"""What our own processes use, from /proc."""

import os
import time
from pathlib import Path


def read(pid: int, name: str) -> bytes:
    """Nothing, if the process or thread has ended."""
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""


def children_of(pid: int) -> list[int]:
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []
    return [int(child) for thread in threads for child in read(pid, f"task/{thread}/children").split()]


def own_cpu_ns(pid: int) -> int:
    return time.clock_gettime_ns(~pid << 3 | 2)  # what clock_getcpuclockid returns


def cpu_ns(pid: int) -> int:
    """CPU time of pid and of its descendants, living or reaped."""
    try:
        reaped_ticks = sum(map(int, Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[13:15]))
        return own_cpu_ns(pid) + reaped_ticks * 10**9 // os.sysconf("SC_CLK_TCK") + sum(map(cpu_ns, children_of(pid)))
    except OSError:
        return 0


def resident_kib(pid: int, field: str = "VmRSS") -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split(field + ":")[1].split()[0])


def guarded_pid(run_pid: int) -> int:
    return children_of(run_pid)[0]


def supervisor_of(guarded: int) -> int:
    """The process that is not of its family, and yet maps the same slots. Others' names may be any bytes."""

    def slots(pid: int) -> set[bytes]:
        return {line.split()[4] for line in read(pid, "maps").splitlines() if b"perfguard-slots" in line}

    wanted, parents = slots(guarded), {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        _, is_named_so, fields = read(pid, "stat").partition(b" (perfguard-watch) ")
        if is_named_so and slots(pid) & wanted:
            parents[pid] = int(fields.split()[1])
    # For a moment, what the supervisor forks looks just like it.
    for pid, parent in parents.items():
        if parent not in parents:
            return pid
    raise LookupError(f"process {guarded} has no supervisor")
