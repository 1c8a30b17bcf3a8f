"""What it takes to merge many hosts' stores. docs/report.md gives the method and the current figures."""

import contextlib
import json
import random
import resource
import shutil
import sqlite3
import subprocess
import tempfile
import time
from pathlib import Path

from stage import PERFGUARD, ROOT

REAL_STORE = ROOT / "tests" / "fixtures" / "recording" / "version-1.store"
BUILDS, CULPRITS, OPEN_FILES = 20, 50, 32
FORMATS = "text,json,csv,pprof,trace"


def write_store(path: Path, host: int, incidents: int) -> None:
    """Copies of real incidents, spread over builds and culprits. One culprit in five has no name."""
    chance, build = random.Random(host), host % BUILDS
    shutil.copy(REAL_STORE, path)
    with contextlib.closing(sqlite3.connect(path)) as store, store:
        store.execute("PRAGMA synchronous = OFF")
        real = store.execute("SELECT * FROM incidents").fetchall()
        store.execute("DELETE FROM incidents")
        store.execute("UPDATE runs SET host = ?", (f"host{host}",))
        for number in range(incidents):
            culprit = chance.randrange(CULPRITS)
            _, run, time_ns, *middle, text = real[culprit % len(real)]
            evidence = json.loads(text)
            evidence["modules"][0][1] = f"{build + 1:040x}"
            start = 0x10000 + 0x400 * culprit + 16 * build
            evidence["frames"][evidence["culprit"]][2:5] = start, start + 8, f"culprit{culprit}" if culprit % 5 else None
            row = None, run, time_ns + number * 10**9, *middle, json.dumps(evidence, separators=(",", ":"))
            store.execute(f"INSERT INTO incidents VALUES ({','.join('?' * len(row))})", row)


def limit_files() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))


def measure(form: str, paths: list[Path]) -> None:
    # A child's peak starts from that of its parent, so a small program stands between.
    argv = ["time", "-f", "%U %S %M", str(PERFGUARD), "report", f"--format={form}", *map(str, paths)]
    start = time.monotonic()
    done = subprocess.run(argv, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, preexec_fn=limit_files, check=True)
    wall_s, (user_s, system_s, peak_kib) = time.monotonic() - start, map(float, done.stderr.split())
    print(f"  {form:6} {wall_s:6.1f} s, {user_s + system_s:6.1f} s of CPU, {peak_kib / 1024:5.0f} MiB at the peak")


def run(stores: int = 1000, incidents: int = 100, forms: str = FORMATS) -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{host}.db" for host in range(stores)]
        for host, path in enumerate(paths):
            write_store(path, host, incidents)
        kib = sum(path.stat().st_size for path in paths) / stores / 1024
        print(f"merging: {stores:,} stores of {incidents:,} incidents, {kib:.0f} KiB each, with {OPEN_FILES} open files")
        for form in forms.split(","):
            measure(form, paths)
