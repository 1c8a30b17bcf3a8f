"""What our own processes use, from /proc."""

import os
import time
from pathlib import Path


def children_of(pid: int) -> list[int]:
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
        return own_cpu_ns(pid) + reaped_ticks * 10**9 // os.sysconf("SC_CLK_TCK") + sum(map(cpu_ns, children_of(pid)))
    except OSError:
        return 0


def resident_kib(pid: int, field: str = "VmRSS") -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split(field + ":")[1].split()[0])


def guarded_pid(run_pid: int) -> int:
    return children_of(run_pid)[0]


def supervisor_of(guarded: int) -> int:
    """The process that is not of its family, and yet maps the same slots."""

    def slots(pid: int) -> set[str]:
        try:
            return {line.split()[4] for line in Path(f"/proc/{pid}/maps").open() if "perfguard-slots" in line}
        except OSError:
            return set()

    def is_named_so(pid: int) -> bool:
        try:
            return Path(f"/proc/{pid}/comm").read_text() == "perfguard-watch\n"
        except OSError:
            return False

    wanted = slots(guarded)
    everyone = (int(folder.name) for folder in Path("/proc").glob("[0-9]*"))
    found = {pid for pid in everyone if is_named_so(pid) and slots(pid) & wanted}
    # For a moment, what the supervisor forks looks just like it.
    for pid in found - {child for pid in found for child in children_of(pid)}:
        return pid
    raise LookupError(f"process {guarded} has no supervisor")
