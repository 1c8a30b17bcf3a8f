"""Plays the scenarios in tests/scenarios, and reads back what perfguard made of them."""

import contextlib
import json
import os
import pwd
import random
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SCENARIOS = ROOT / "tests" / "scenarios"
PERFGUARD = ROOT / "build" / "perfguard"
ROUNDING_MS = 1

recent_ports: deque[int] = deque(maxlen=100)


class Failure(Exception):
    """The scenario could not be played to its end."""


@dataclass
class Fault:
    name: str
    cause: str
    culprit: str
    description: str


@dataclass
class Incident:
    start: float
    elapsed_ms: float
    threshold_ms: float
    cpu_wait_ms: float | None
    type: str | None
    cause: str
    culprit: str
    stack: list[str]

    @classmethod
    def parse(cls, line: str) -> "Incident":
        try:
            row = json.loads(line)
            return cls(
                datetime.fromisoformat(row["time"]).timestamp(), row["elapsed_ms"], row["threshold_ms"],
                row["cpu_wait_ms"], row["type"], row["cause"], row["culprit"] or "", row["stack"] or [],
            )
        except (ValueError, KeyError, TypeError) as error:
            raise Failure(f"cannot read the incident {line[:200]}: {error!r}") from error

    def __str__(self) -> str:
        return f"{self.elapsed_ms:.0f} ms of {self.threshold_ms:.0f}, type {self.type}, {self.cause}, {self.culprit[:70]}"

    def overlaps(self, start: float, end: float) -> bool:
        return self.start < end and self.start + self.elapsed_ms / 1000 > start

    def excused(self) -> bool:
        """Slow, but not the program's doing: it was stopped, or other processes had the CPU."""
        in_time = self.elapsed_ms - (self.cpu_wait_ms or 0) <= self.threshold_ms + ROUNDING_MS
        return self.cause == "stopped" or (self.cause == "preempted" and in_time)

    def distance(self, pattern: str) -> int | None:
        """Named frames from the culprit to a frame that matches. An unnamed frame counts as its caller."""
        depths = [sum("!0x" not in frame for frame in self.stack[i:]) for i in range(len(self.stack))]
        ours = [depth for depth, frame in zip(depths, self.stack) if frame == self.culprit]
        known = [depth for depth, frame in zip(depths, self.stack) if re.search(pattern, frame)]
        return min((abs(a - b) for a in ours for b in known), default=None)


def free_port() -> int:
    """One below the range from which the kernel gives ports to clients, so that it stays free."""
    # Each of pytest's workers has ports of its own, since a port is chosen a while before it is bound.
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    lowest_for_clients = int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])
    while True:
        port = random.SystemRandom().randrange(10000 + worker, max(lowest_for_clients, 20000), workers)
        if port in recent_ports:
            continue
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            recent_ports.append(port)
            return port


class Scenario:
    def __init__(self, script: Path, work: Path) -> None:
        self.script, self.data, self.out, self.port = script, work / "data", work / "out", free_port()
        self.user = self.ask("user") or None
        self.faults = [Fault(*line.split("\t")) for line in self.ask("faults").splitlines()]
        self.profile, self.store = self.out / "profile.json", self.out / "incidents.db"
        self.out.mkdir()
        if self.user:
            shutil.chown(self.out, self.user)

    def ask(self, *words: object) -> str:
        done = subprocess.run([self.script, *map(str, words)], capture_output=True, text=True, check=False)
        if done.returncode:
            raise Failure(f"'{words[0]}' failed: {done.stderr.strip()[-400:]}")
        return done.stdout.strip()

    def do(self, verb: str, *words: object) -> str:
        return self.ask(verb, self.data, self.port, *words)

    @contextlib.contextmanager
    def start(self, log: str, *argv: object) -> Iterator[subprocess.Popen[bytes]]:
        """Run argv as the scenario's user. Nothing of its process group outlives the block."""
        group = pwd.getpwnam(self.user).pw_gid if self.user else None
        private = {"HOME": str(self.out), "XDG_CACHE_HOME": str(self.out)}  # no profile from an earlier run
        with (self.out / log).open("w") as output:
            process = subprocess.Popen(
                list(map(str, argv)), cwd=self.data, user=self.user, group=group, start_new_session=True,
                env=os.environ | private, stdin=subprocess.DEVNULL, stdout=output, stderr=output,
            )
        try:
            yield process
        finally:
            with contextlib.suppress(Failure):
                stop(process, 5)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    @contextlib.contextmanager
    def serve(self, log: str, *prefix: object, extra: tuple[str, ...] = ()) -> Iterator[subprocess.Popen[bytes]]:
        self.do("setup")
        with self.start(log, *prefix, *self.do("command").splitlines(), *extra) as process:
            self.do("ready")
            yield process

    def learn(self, perfguard: Path, seconds: float, *options: object) -> None:
        with self.serve("learn.log", perfguard, "learn", *options, "-o", self.profile, "--") as learner:
            self.do("load", seconds)
            if (status := stop(learner, 60)) or not self.profile.exists():
                raise Failure(f"learn exited with {status}, or wrote no profile: {(self.out / 'learn.log').read_text()}")

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        """Keep ordinary load running, where the program serves several clients."""
        done = threading.Event()
        failures: list[Failure] = []

        def drive() -> None:
            try:
                while not done.is_set():
                    self.do("load", 1)
            except Failure as failure:
                failures.append(failure)

        if int(self.ask("clients")) == 1:
            done.set()
        thread = threading.Thread(target=drive)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
        if failures:
            raise failures[0]


def stop(process: subprocess.Popen[bytes], timeout_s: float) -> int:
    process.terminate()
    try:
        return process.wait(timeout_s)
    except subprocess.TimeoutExpired:
        raise Failure(f"still running {timeout_s} s after SIGTERM") from None


def read_incidents(perfguard: Path, store: Path) -> list[Incident]:
    done = subprocess.run([perfguard, "report", "--format=json", store], capture_output=True, text=True, check=False)
    if done.returncode:
        raise Failure(f"report failed: {done.stderr.strip()[-400:]}")
    return [Incident.parse(line) for line in done.stdout.splitlines()]


@contextlib.contextmanager
def staged(name: str) -> Iterator[Scenario]:
    """A scenario in a scratch folder that goes with the block."""
    with tempfile.TemporaryDirectory(prefix="perfguard-") as work:
        Path(work).chmod(0o755)  # workers that drop root must still reach their files
        scenario = Scenario(SCENARIOS / name, Path(work))
        try:
            yield scenario
        finally:
            scenario.do("teardown")
