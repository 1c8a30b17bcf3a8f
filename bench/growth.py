"""How costs grow with ten times as many types, and with ten times as many incidents."""

import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

from footprint import show
from overhead import output_of
from stage import ROOT, Failure, staged

USUAL_TYPES, USUAL_INCIDENTS = 10, 5000


def copy_incidents(store: Path, count: int) -> None:
    with closing(sqlite3.connect(store)) as db, db:
        columns = ", ".join(row[1] for row in db.execute("PRAGMA table_info(incidents)") if row[1] != "id")
        while (held := db.execute("SELECT count(*) FROM incidents").fetchone()[0]) < count:
            if not held:
                raise Failure(f"{store} has no incidents to copy")
            db.execute(f"INSERT INTO incidents ({columns}) SELECT {columns} FROM incidents LIMIT ?", [count - held])


def run(perfguard: Path) -> None:
    with staged("redis") as scratch:
        program = scratch.out / "units"
        for kinds in USUAL_TYPES, 10 * USUAL_TYPES:
            output_of(f"gcc -O2 -pthread -DKINDS={kinds} {ROOT}/bench/units.c -o {program}")
            output_of(f"{perfguard} learn --unit serve --trace 1 -o {scratch.profile} -- {program} learn")
            guard = f"{perfguard} run -q -p {scratch.profile} -o {scratch.store} --"
            bare_ns, guarded_ns = (float(output_of(f"{prefix} {program} time").split()[0]) for prefix in ("", guard))
            types = scratch.profile.read_text().count('"threshold_ms"')
            show(f"a unit and its vote, among {types} types", f"{guarded_ns - bare_ns:.1f} ns")
        subprocess.run(f"timeout 1 {guard} {program} storm".split(), check=False)
        for count in USUAL_INCIDENTS, 10 * USUAL_INCIDENTS:
            copy_incidents(scratch.store, count)
            start = time.monotonic()
            output_of(f"{perfguard} report {scratch.store}")
            show(f"report of {count:,} incidents", f"{time.monotonic() - start:.2f} s")
