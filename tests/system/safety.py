"""The server in tests/fixtures/safety, under guard, and a client that checks every reply."""

import contextlib
import functools
import os
import signal
import socket
import tempfile
import time
from pathlib import Path

import processes
from capabilities import need
from harness import FIXTURES, PERFGUARD, ROOT, SCRATCH, compiled, free_port, let_units_end, started, wait_for

NOBODY = 65534


def server_program():
    parts = [FIXTURES / "safety" / part for part in ("registers.S", "registers.c", "audit.c", "vandal.c")]
    return compiled("safety/server.c", *parts, f"-I{ROOT / 'src'}", "-fno-optimize-sibling-calls", "-fcf-protection=none")


def confined(*restrictions):
    """The words that run a command under these restrictions."""
    need(*("mdwe" if restriction == "mdwe" else "seccomp" for restriction in restrictions))
    return [compiled("safety/confine.c"), *restrictions, "--"]


def sampling_by(method):
    return confined("refuse=perf_event_open") if method == "ptrace" else []


def state_of(pid):
    """The letter that ps shows, or None once the process has been reaped."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    return None


def wait_for_end(pid):
    wait_for(lambda: state_of(pid) in (None, "Z"), f"process {pid} to end")


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_for(lambda: state_of(pid) == "T", f"process {pid} to stop")
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


class Client(contextlib.AbstractContextManager):
    def __init__(self, port):
        def connect():
            with contextlib.suppress(ConnectionRefusedError):
                return socket.create_connection(("127.0.0.1", port), timeout=30)
            return None

        self.socket = wait_for(connect, "the server to listen")
        self.replies = self.socket.makefile()

    def __exit__(self, *details):
        self.replies.close()
        self.socket.close()

    def send(self, *words):
        self.socket.sendall(" ".join(map(str, words)).encode() + b"\n")

    def receive(self):
        return self.replies.readline().strip()

    def ask(self, verb, number=0):
        self.send(verb, number)
        return int(self.receive())

    def do(self, verb, number):
        """For the verbs that answer with their own number."""
        assert self.ask(verb, number) == number

    def load(self, seconds=0.05):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            for number in range(20):
                self.do("probe", number)


def learned(command, load):
    """A profile that any user may read. The command is a function of the port, and load takes a client and seconds."""
    folder, port = Path(tempfile.mkdtemp(dir=SCRATCH)), free_port()
    folder.chmod(0o755)
    argv = [PERFGUARD, "learn", "--trace", 0.3, "-o", folder / "profile.json", "--", *command(port)]
    with (folder / "log").open("w") as log, started(*argv, cwd=folder, stdout=log, stderr=log) as learner:
        with Client(port) as client:
            wait_for(lambda: load(client, 0.1) or "now timing" in (folder / "log").read_text(), "learn to find a loop")
            load(client, 1.5)
    assert learner.returncode == 0, (folder / "log").read_text()
    (folder / "profile.json").chmod(0o644)
    return folder / "profile.json"


@functools.cache
def server_profile():
    return learned(lambda port: [server_program(), port], Client.load)


def run_words(store, port, *options, perfguard=PERFGUARD, launcher=()):
    return [perfguard, "run", "-p", server_profile(), "-o", store, *options, "--", *launcher, server_program(), port]


def supervisor_for(port):
    """Of the server on that port, even if its agent could not join. It is a fork of `run`, with the same command line."""
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        words = processes.read(pid, "cmdline").split(b"\0")
        if processes.read(pid, "comm") == b"perfguard-watch\n" and str(port).encode() in words and os.getsid(pid) == pid:
            return pid
    raise LookupError(f"the server on port {port} has no supervisor")


class Guarded(Client):
    """A connection to a guarded server, and what a test needs to know of the processes behind it."""

    def __init__(self, port, run, store, log):
        super().__init__(port)
        self.port, self.run, self.store, self.log = port, run, store, log
        self.pid = self.ask("pid")
        self.supervisor = supervisor_for(port)

    def said(self, words):
        return self.log.read_text().count(words)

    def quit(self):
        """Ends the server, which must exit as asked, and waits until the store is complete."""
        let_units_end(self.run.pid)
        self.send("quit", 7)
        assert self.run.wait(30) == 7, self.log.read_text()
        wait_for_end(self.supervisor)


@contextlib.contextmanager
def guarded(work, *options, prefix=(), launcher=(), perfguard=PERFGUARD, store=None, **popen):
    """The prefix goes before perfguard, and the launcher between it and the server."""
    port, store, log = free_port(), store or work / "incidents.db", work / "log"
    argv = [*prefix, *run_words(store, port, *options, perfguard=perfguard, launcher=launcher)]
    try:
        with log.open("w") as output, started(*argv, **{"cwd": work, "stderr": output} | popen) as run:
            with Guarded(port, run, store, log) as server:
                yield server
    finally:
        print(log.read_text()[-3000:])
