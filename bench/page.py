"""How long the page of a very large store takes to write, and to open in Chromium."""

import argparse
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TRIALS = 3
WEEK_NS = 7 * 24 * 3600 * 10**9


def enlarge(source: Path, store: Path, count: int) -> None:
    """Copies of real incidents, with their evidence, scattered over a week and given various lengths."""
    with closing(sqlite3.connect(f"file:{source}?mode=ro", uri=True)) as original, closing(sqlite3.connect(store)) as db:
        original.backup(db)
        db.execute("DELETE FROM incidents WHERE culprit IS NULL")  # Those without stacks would be too easy.
        columns = ", ".join(row[1] for row in db.execute("PRAGMA table_info(incidents)") if row[1] != "id")
        while 0 < (held := db.execute("SELECT count(*) FROM incidents").fetchone()[0]) < count:
            db.execute(f"INSERT INTO incidents ({columns}) SELECT {columns} FROM incidents LIMIT ?", [count - held])
        if not held:
            sys.exit(f"{source} has no incidents to copy")
        db.execute("UPDATE incidents SET time_ns = time_ns - abs(random()) % ?,"
                   " elapsed_ns = threshold_ns + abs(random()) % elapsed_ns", [WEEK_NS])
        db.commit()


def show(what: str, seconds: list[float]) -> None:
    print(f"{what}: {statistics.median(seconds):.2f} s (from {min(seconds):.2f} to {max(seconds):.2f})")


def time_writing(store: Path, page: Path) -> float:
    start = time.monotonic()
    with page.open("w") as out:
        subprocess.run([ROOT / "build" / "perfguard", "report", "--format=html", store], stdout=out, check=True)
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
                sys.exit("the page did not draw its incidents")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", nargs="?", type=Path, default=ROOT / "build" / "demo" / "incidents.db",
                        help="whose incidents are copied (default: the one that scripts/demo wrote)")
    parser.add_argument("--incidents", type=int, default=100_000)
    options = parser.parse_args()
    if not options.store.exists():
        parser.error(f"there is no {options.store}; run scripts/demo, or name a store")
    with tempfile.TemporaryDirectory() as folder:
        store, page = Path(folder, "large.db"), Path(folder, "large.html")
        enlarge(options.store, store, options.incidents)
        show("write", [time_writing(store, page) for _ in range(TRIALS)])
        show("open", time_opening(page))
        print(f"{options.incidents:,} incidents: a store of {store.stat().st_size / 1e6:.0f} MB,"
              f" a page of {page.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
