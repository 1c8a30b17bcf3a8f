"""What `attach` costs a PostgreSQL with many connections: its memory, and how long its workers are held."""

import re
import signal
import time
from pathlib import Path

from footprint import show
from processes import children_of, read
from stage import Failure, Scenario, staged, stop

CONNECTIONS = 200
QUERIES_PER_S = 800


def family_mib(pid: int) -> float:
    """Proportional set size, so that a shared page counts once."""
    found = re.search(rb"^Pss: +(\d+)", read(pid, "smaps_rollup"), re.M)
    return (int(found[1]) / 1024 if found else 0) + sum(map(family_mib, children_of(pid)))


def pause(log: Path, event: str) -> str:
    found = re.search(rf"{event}.*with a pause of ([^;]*)", log.read_text())
    if not found:
        raise Failure(f"attach never said '{event}': {log.read_text()}")
    return found[1]


def measure(perfguard: Path, server: Scenario, pid: int, label: str, awaited: str) -> None:
    log, started = server.out / "attach.log", time.monotonic()
    before = peak = family_mib(pid)
    with server.start(log.name, perfguard, "attach", "-o", server.store, pid) as guard:
        while awaited not in log.read_text() and guard.poll() is None:
            peak = max(peak, family_mib(pid) + family_mib(guard.pid))
        show(f"{label}: time until guarded", f"{time.monotonic() - started:.1f} s")
        guarded = family_mib(pid)
        stop(guard, 60)
    show(f"{label}: longest pause, attaching; detaching", f"{pause(log, 'attached')}; {pause(log, 'detached')}")
    sizes = (before, peak, guarded, family_mib(pid))
    show(f"{label}: MiB before; at the peak, with perfguard; guarded; after", "; ".join(f"{size:.0f}" for size in sizes))


def run(perfguard: Path) -> None:
    with staged("postgres") as server, server.serve("log", extra=("-c", f"max_connections={2 * CONNECTIONS}")) as postgres:
        script = server.out / "query.sql"
        script.write_text("\\set id random(1, 100000)\nSELECT customer FROM orders WHERE id = :id;\n")
        pgbench = Path(server.do("command").splitlines()[0]).with_name("pgbench")
        words = ["-n", "-h", "127.0.0.1", "-p", server.port, "-U", "app", "-c", CONNECTIONS, "-R", QUERIES_PER_S]
        with server.start("load.log", pgbench, *words, "-T", 120, "-f", script, "postgres") as load:
            time.sleep(8)
            measure(perfguard, server, postgres.pid, "with no profile", "perfguard: guarding")
            measure(perfguard, server, postgres.pid, "with the saved one", "attached")
            load.send_signal(signal.SIGALRM)
