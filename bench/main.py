"""Measure perfguard beside its peers. docs/performance.md gives the method and the current figures."""

import argparse
import ctypes
import sys
from collections.abc import Callable

import attaching
import counters
import diff
import footprint
import growth
import merging
import overhead
import page
import recording
import simulator
from stage import PERFGUARD, Failure

PR_SET_CHILD_SUBREAPER = 36
PARTS: dict[str, Callable[[], object]] = {
    "footprint": lambda: footprint.run(PERFGUARD),
    "attaching": lambda: attaching.run(PERFGUARD),
    "growth": lambda: growth.run(PERFGUARD),
    "counters": counters.run,
    "recording": recording.run,
    "simulator": simulator.run,
    "merging": merging.run,
    "page": page.run,
    "diff": diff.run,
}
USUAL = [*PARTS, "redis", "redis-pipelined", "nginx", "apache2", "mariadb-8", "mariadb-64", "mariadb-512"]
USUAL += ["python", "node", "java", "php", "ruby"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("part", nargs="*", default=USUAL, help=f"any of: {' '.join(PARTS | overhead.WORKLOADS)}")
    parser.add_argument("--tools", default=overhead.TOOLS, type=lambda text: text.split(","), help=",".join(overhead.TOOLS))
    parser.add_argument("--trials", default=10, type=int)
    options = parser.parse_args()
    if unknown := {*options.part, *options.tools} - {*PARTS, *overhead.WORKLOADS, *overhead.TOOLS}:
        parser.error(f"unknown: {', '.join(unknown)}")
    if options.trials < 2:
        parser.error("an error bar needs at least 2 trials")
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # a tool's detached processes count too
    try:
        for name in filter(PARTS.__contains__, options.part):
            PARTS[name]()
        if workloads := [part for part in options.part if part not in PARTS]:
            overhead.run(PERFGUARD, workloads, list(options.tools), options.trials)
    except Failure as failure:
        sys.exit(f"bench: {failure}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
