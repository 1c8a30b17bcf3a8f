"""What our own processes use, from /proc."""

import os
import time
from pathlib import Path


def children(pid: int) -> list[int]:
    try:
        return [int(child) for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()]
    except OSError:
        return []


def own_cpu_ns(pid: int) -> int:
    return time.clock_gettime_ns(~pid << 3 | 2)  # what clock_getcpuclockid returns


def cpu_ns(pid: int) -> int:
    """CPU time of pid and of its descendants, living or reaped."""
    try:
        reaped_ticks = sum(map(int, Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[13:15]))
        return own_cpu_ns(pid) + reaped_ticks * 10**9 // os.sysconf("SC_CLK_TCK") + sum(map(cpu_ns, children(pid)))
    except OSError:
        return 0


def resident_kib(pid: int, field: str = "VmRSS") -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split(field + ":")[1].split()[0])


def guarded_pid(run_pid: int) -> int:
    return children(run_pid)[0]


def supervisor_pid(guarded: int) -> int:
    """The process that is not of its family, and yet maps the same slots."""

    def slots(pid: int) -> set[str]:
        try:
            return {line.split()[4] for line in Path(f"/proc/{pid}/maps").open() if "perfguard-slots" in line}
        except OSError:
            return set()

    wanted = slots(guarded)
    for comm in Path("/proc").glob("[0-9]*/comm"):
        try:
            if comm.read_text() == "perfguard-watch\n" and slots(int(comm.parent.name)) & wanted:
                return int(comm.parent.name)
        except OSError:
            continue
    raise LookupError(f"process {guarded} has no supervisor")
