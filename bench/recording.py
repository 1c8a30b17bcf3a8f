"""What `record` and `report` cost beside perf. docs/record.md gives the method and the current figures."""

import os
import shutil
import statistics
import struct
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from stage import PERFGUARD

PERF = "perf", "record", "--call-graph", "dwarf", "--no-buildid-cache"
PARSING = "import ast, inspect\nfor _ in range(8): ast.unparse(ast.parse(inspect.getsource(inspect)))"
WORKLOADS = {
    "gzip": ["sh", "-c", "seq 1500000 | gzip -9"],
    "python": ["/usr/bin/python3", "-c", PARSING],
}
HZ = 999


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float  # Of the tool and the program together.
    written: float  # In bytes, as passed to write().


def bytes_written() -> int:
    """By this process, and by the children that it has waited for."""
    return int(Path("/proc/self/io").read_text().split("wchar:")[1].split()[0])


def measure(argv: Sequence[object]) -> Cost:
    start, written, before = time.monotonic(), bytes_written(), os.times()
    subprocess.run(list(map(str, argv)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    after = os.times()
    cpu_s = after.children_user + after.children_system - before.children_user - before.children_system
    return Cost(time.monotonic() - start, cpu_s, bytes_written() - written)


def median(costs: list[Cost]) -> Cost:
    return Cost._make(statistics.median(cost[i] for cost in costs) for i in range(len(Cost._fields)))


def compare(name: str, folder: Path, trials: int) -> None:
    output = folder / "output"
    tools: dict[str, list[object]] = {
        "bare": [],
        "perf": [*PERF, "-F", HZ, "-o", output, "--"],
        "record": [PERFGUARD, "record", "-F", HZ, "-o", output, "--"],
    }
    costs: dict[str, list[Cost]] = {tool: [] for tool in tools}
    for _ in range(trials):
        for tool, prefix in tools.items():
            costs[tool].append(measure([*prefix, *WORKLOADS[name]]))
            output.unlink(missing_ok=True)
    bare, perf, record = (median(costs[tool]) for tool in tools)
    print(f"{name}, alone {bare.wall_s:.2f} s; then with perf, with record, and their ratio")
    for what, theirs, ours in (
        ("wall time, s", perf.wall_s, record.wall_s),
        ("CPU time, s", perf.cpu_s, record.cpu_s),
        ("written, MB", (perf.written - bare.written) / 1e6, (record.written - bare.written) / 1e6),
    ):
        print(f"  {what:14} {theirs:8.2f} {ours:8.2f} {ours / theirs:8.3f}", flush=True)


def read_large(folder: Path) -> None:
    """The same records over and over, without the ends of rounds that would let the reader let go of them."""
    argv = [*PERF, "-q", "-o", "-", "--", "sh", "-c", "seq 300000 | gzip -9 >/dev/null"]
    piped = subprocess.run(argv, capture_output=True, check=True).stdout
    samples, at = bytearray(), 16
    while at < len(piped):
        kind, _, size = struct.unpack_from("<IHH", piped, at)
        if kind == 9:
            samples += piped[at:at + size]
        at += size
    for megabytes in 100, 1000:
        with (folder / "large").open("wb") as large:
            large.write(piped)
            while large.tell() < megabytes * 10**6:
                large.write(samples)
        start = time.monotonic()
        # Not wait4's figure, which would count what this process held when it forked.
        argv = ["time", "-f", "%M", str(PERFGUARD), "report", str(folder / "large")]
        kib = int(subprocess.run(argv, capture_output=True, check=True).stderr.split()[-1])
        print(f"report of a {megabytes} MB perf.data: {time.monotonic() - start:.1f} s, {kib / 1024:.0f} MiB", flush=True)


def run(trials: int = 5) -> None:
    if not shutil.which("perf") or not shutil.which("time"):
        print("recording: skipped, since it needs perf and GNU time")
        return
    with tempfile.TemporaryDirectory() as folder:
        for name in WORKLOADS:
            compare(name, Path(folder), trials)
        read_large(Path(folder))
