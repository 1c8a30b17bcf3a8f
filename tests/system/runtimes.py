"""What the tests of each language's reader share. They watch a real runtime through fixtures/runtimes/read_stacks.c."""

import os
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import BUILD, FIXTURES

PROGRAMS = FIXTURES / "runtimes"


@dataclass
class Stack:
    tid: int
    state: str
    quality: str  # whole, cut or torn
    waits_for: str
    holder: int
    frames: list  # The leaf first. A script's is FILE!NAME:LINE:ORIGIN, where the last is a, p or r.

    @property
    def script(self):
        return [frame for frame in self.frames if frame[-2:] in (":a", ":p", ":r")]

    def has(self, text):
        return any(text in frame for frame in self.frames)


def versions(program):
    """The system's, and those in the folders that TEST_RUNTIMES lists, such as conda's environments."""
    prefixes = ["/usr", *filter(None, os.environ.get("TEST_RUNTIMES", "").split(":"))]
    return [str(path) for prefix in prefixes if (path := Path(prefix, "bin", program)).exists() or prefix == "/usr"]


def read_stacks(pid, rounds):
    done = subprocess.run([BUILD / "tests/read_stacks", str(pid), str(rounds)], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0 and not done.stderr, done.stderr
    rows = [line.split("\t") for line in done.stdout.splitlines()]
    return [Stack(int(tid), *state.split(","), wait, int(holder), frames) for tid, state, _, wait, holder, *frames in rows]


def assert_survives_garbling(pid, rounds=300):
    """Under the sanitizers. Some stacks must still be read, or little would have been tried."""
    command = [BUILD / "sanitized/tests/read_stacks", str(pid), str(rounds), "1"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 and "runtime error" not in done.stderr, done.stderr
    assert done.stdout.count(":a\t") > 1


def fastcgi_request(**parameters):
    begin, params, stdin = 1, 4, 5
    pairs = b"".join(bytes([len(name), len(value)]) + (name + value).encode() for name, value in parameters.items())
    records = [(begin, struct.pack(">H6x", 1)), (params, pairs), (params, b""), (stdin, b"")]
    return b"".join(struct.pack(">BBHH2x", 1, kind, 1, len(body)) + body for kind, body in records)
