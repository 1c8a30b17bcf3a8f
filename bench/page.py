"""How long the page of a very large store takes to write, and to open in Chromium."""

import sqlite3
import statistics
import subprocess
import sys
import time
from contextlib import closing
from importlib import import_module
from pathlib import Path

from growth import copy_incidents
from stage import PERFGUARD, ROOT, Failure, staged

INCIDENTS, TRIALS = 100_000, 3
WEEK_NS = 7 * 24 * 3600 * 10**9


def enlarge(source: Path, store: Path) -> None:
    """Copies of real incidents, with their evidence, scattered over a week and given various lengths."""
    with closing(sqlite3.connect(f"file:{source}?mode=ro", uri=True)) as original, closing(sqlite3.connect(store)) as db:
        original.backup(db)
        with db:
            db.execute("DELETE FROM incidents WHERE culprit IS NULL")  # Those without stacks would be too easy.
        copy_incidents(store, INCIDENTS)
        with db:
            db.execute("UPDATE incidents SET time_ns = time_ns - abs(random()) % ?,"
                       " elapsed_ns = threshold_ns + abs(random()) % elapsed_ns", [WEEK_NS])


def show(what: str, seconds: list[float]) -> None:
    print(f"{what}: {statistics.median(seconds):.2f} s (from {min(seconds):.2f} to {max(seconds):.2f})")


def time_writing(store: Path, page: Path) -> float:
    start = time.monotonic()
    with page.open("w") as out:
        subprocess.run([PERFGUARD, "report", "--format=html", store], stdout=out, check=True)
    return time.monotonic() - start


def time_opening(page: Path) -> list[float]:
    """From the start of navigation until the whole page has been painted."""
    sys.path.append(str(ROOT / "tests" / "system"))
    seconds = []
    with import_module("browser").chromium() as browser:
        for _ in range(TRIALS):
            browser.open(page.as_uri())
            seconds.append(browser.driver.execute_script("return performance.now()") / 1000)
            if browser.complaints() or not browser.all(".incidents a"):
                raise Failure("the page did not draw its incidents")
    return seconds


def run() -> None:
    with staged("redis") as redis:
        redis.learn(PERFGUARD, 12)
        with redis.serve("run.log", PERFGUARD, "run", "-p", redis.profile, "-o", redis.store, "--"):
            for fault in redis.faults:
                redis.do("fault", fault.name)
        store, page = redis.out / "large.db", redis.out / "large.html"
        enlarge(redis.store, store)
        show("write", [time_writing(store, page) for _ in range(TRIALS)])
        show("open", time_opening(page))
        print(f"{INCIDENTS:,} incidents: a store of {store.stat().st_size / 1e6:.0f} MB,"
              f" a page of {page.stat().st_size / 1e6:.1f} MB")
