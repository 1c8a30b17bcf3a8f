"""The time that `stat` adds to a short command, beside `perf stat`.

The three take turns in a shuffled order, so a drifting machine treats them alike.
"""

import random
import shutil
import statistics
import subprocess
import time

from stage import PERFGUARD

ROUNDS = 100


def elapsed_ms(argv: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(argv, stderr=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - start) * 1000


def run() -> None:
    if not shutil.which("perf") or subprocess.run(["perf", "stat", "true"], capture_output=True, check=False).returncode:
        print("stat: skipped, since 'perf stat' does not work here")
        return
    prefixes: dict[str, list[str]] = {"alone": [], "perfguard": [str(PERFGUARD), "stat"], "perf": ["perf", "stat"]}
    times: dict[str, list[float]] = {name: [] for name in prefixes}
    order = random.Random(1)
    for _ in range(ROUNDS):
        for name in order.sample(list(prefixes), len(prefixes)):
            times[name].append(elapsed_ms([*prefixes[name], "true"]))
    added = {name: [total - alone for total, alone in zip(times[name], times["alone"])] for name in ("perfguard", "perf")}
    print(f"Time added to 'true', in ms: the median of {ROUNDS} rounds, and its quartiles")
    for name, values in added.items():
        low, median, high = statistics.quantiles(values)
        print(f"  {name + ' stat':15} {median:6.2f}  ({low:.2f} to {high:.2f})")
    print(f"  ratio           {statistics.median(added['perfguard']) / statistics.median(added['perf']):6.2f}")
