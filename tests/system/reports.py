"""Stores with known contents, and the readers of what `report` exports."""

import collections
import contextlib
import csv
import io
import json
import os
import pty
import re
import shutil
import sqlite3
import subprocess
from dataclasses import dataclass, field

from harness import FIXTURES, PERFGUARD

NOON_S = 1_740_830_400  # 2025-03-01T12:00:00Z
MS = 1_000_000


@dataclass
class Stall:
    """An incident under main, with a sample for each millisecond that its culprit ran."""

    culprit: str | None = "compute"
    at_s: float = NOON_S
    ms: int = 100
    type: str | None = "get"
    cause: str = "on-cpu"
    blocked_in: str | None = None
    finished: bool = True
    file: str = "/srv/acme/server"
    build: str = "aa" * 20
    offset: int = 0x2000
    depth: int = 1
    tid: int = 70
    more: dict = field(default_factory=dict)

    def row(self):
        frames = [[i - 1, 0, 0x1000, 0x1010, "main", 0, 0] for i in range(self.depth)]
        frames.append([self.depth - 1, 0, self.offset, self.offset + 0x2A, self.culprit, (self.ms - 10) * MS, self.ms - 10])
        evidence = {"leaf": self.depth, "culprit": self.depth, "modules": [[self.file, self.build]], "frames": frames}
        evidence |= {"split_ns": {self.cause: self.ms * MS}, "thread": "worker"} | self.more
        times = self.ms * MS, 10 * MS, self.finished
        start_ns = round(self.at_s * 1000) * MS
        return start_ns, 70, self.tid, self.type, *times, self.cause, self.blocked_in, json.dumps(evidence, separators=",:")


def stored_holder(tid, time_ns, text="worker"):
    texts = {key: text for key in ("program", "thread", "peer", "evidence")}
    return {"pid": tid, "tid": tid, "time_ns": time_ns, "leaf": 0} | texts


def query(store, sql):
    with contextlib.closing(sqlite3.connect(store, isolation_level=None)) as connection:
        return connection.execute(sql).fetchall()


def make_store(path, stalls, host="web1"):
    shutil.copy(FIXTURES / "recording" / "version-1.store", path)
    with contextlib.closing(sqlite3.connect(path)) as store, store:
        store.executescript("PRAGMA synchronous = OFF; DELETE FROM incidents; DELETE FROM sqlite_sequence")
        store.execute("UPDATE runs SET host = ?, program = '/srv/acme/server', program_id = ?", (host, "aa" * 20))
        rows = map(Stall.row, stalls)
        store.executemany("INSERT INTO incidents VALUES (NULL, 1, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?)", rows)
    return path


def exported(form, *arguments):
    argv = [PERFGUARD, "report", f"--format={form}", *map(str, arguments)]
    done = subprocess.run(argv, capture_output=True, timeout=60, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def table(*arguments):
    return list(csv.DictReader(io.StringIO(exported("csv", *arguments).decode(), newline=""), strict=True))


def slices(*arguments, category="incident"):
    return [event for event in json.loads(exported("trace", *arguments))["traceEvents"] if event.get("cat") == category]


def pprof(profile, *options):
    assert shutil.which("go"), "install Debian's golang-go"
    done = subprocess.run(["go", "tool", "pprof", *options, profile], capture_output=True, timeout=60, check=False)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout.decode()


def pprof_top(profile, index, *options):
    """Each function's own and cumulative value, as the real pprof adds them up."""
    listing = pprof(profile, "-top", "-nodefraction=0", "-nodecount=0", "-unit=ns", f"-sample_index={index}", *options)
    own, cumulative = collections.Counter(), collections.Counter()
    for first, second, name in re.findall(r"^ *(\d+)(?:ns)? +\S+% +\S+% +(\d+)(?:ns)? +\S+%  (.*)$", listing, re.M):
        own[name], cumulative[name] = int(first), int(second)
    return +own, +cumulative


def on_terminal(*arguments, **environment):
    """The exit status, and all that reached the terminal."""
    ours, theirs = pty.openpty()
    inherited = {key: value for key, value in os.environ.items() if key != "NO_COLOR"} | {"TERM": "xterm"} | environment
    argv = [PERFGUARD, "report", *map(str, arguments)]
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs, env=inherited) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as screen:
            while more := screen.read(65536):
                shown += more
    return process.returncode, shown.decode().replace("\r\n", "\n")
