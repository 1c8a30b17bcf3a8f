"""The simulated PMU beside cachegrind, both with their cache and branch models on."""

import os
import random
import resource
import statistics
import subprocess
import tempfile
from pathlib import Path

from stage import PERFGUARD

CACHEGRIND = ["valgrind", "--tool=cachegrind", "--cache-sim=yes", "--branch-sim=yes", "--cachegrind-out-file=/dev/null"]
WORKLOADS = {
    "gzip": ["gzip", "-c", "numbers"],
    "sort": ["sort", "--parallel=1", "numbers"],
    "perl": ["perl", "-ne", "$sums{$_ % 5000} += length", "numbers"],
    "python": ["/usr/bin/python3", "-c", "sum(i * i % 7 for i in range(400000))"],
}


def cpu_seconds(argv: list[str], folder: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(argv, cwd=folder, env=os.environ | {"LC_ALL": "C.UTF-8"}, capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def run(trials: int = 3) -> None:
    simulate = [str(PERFGUARD), "stat", "--simulate", "--"]
    print(f"{'CPU seconds':12}{'native':>8}{'simulated':>11}{'cachegrind':>12}   cachegrind / simulated")
    with tempfile.TemporaryDirectory() as folder:
        numbers = random.Random(1).sample(range(10**6), 150000)
        Path(folder, "numbers").write_text("".join(f"{number}\n" for number in numbers))
        for name, argv in WORKLOADS.items():
            ways = [argv, simulate + argv, CACHEGRIND + argv]
            runs = [[cpu_seconds(way, folder) for way in ways] for _ in range(trials)]
            native, ours, theirs = map(statistics.median, zip(*runs))
            ratios = [run[2] / run[1] for run in runs]
            spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
            print(f"{name:12}{native:8.2f}{ours:11.2f}{theirs:12.2f}   {spread}", flush=True)
