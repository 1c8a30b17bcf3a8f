"""For tests of programs that are guarded with no restart or no training."""

import contextlib
import functools
import os
import re
import signal
import threading
from pathlib import Path

from harness import PERFGUARD, let_units_end, started, wait_for
from processes import children_of  # noqa: F401


def changed_code(pid):
    """The files whose code in this process differs from what is on disk."""
    changed = set()
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, access, offset, _, inode, *path = line.split(maxsplit=5)
            if "x" not in access or inode == "0":
                continue
            start, end = (int(address, 16) for address in span.split("-"))
            with open(path[0], "rb") as file:
                on_disk = os.pread(file.fileno(), end - start, int(offset, 16))
            if os.pread(memory.fileno(), len(on_disk), start) != on_disk:
                changed.add(Path(path[0]).name)
    return changed


def private_code_kib(pid, with_stubs=False):
    """How much of the files' code the process has in pages of its own, or shares only with its forks."""
    total, is_counted = 0, False
    for fields in map(str.split, Path(f"/proc/{pid}/smaps").read_text().splitlines()):
        if not fields[0].endswith(":"):
            is_counted = "x" in fields[1] and (with_stubs or fields[4] != "0")
        elif fields[0] == "Anonymous:" and is_counted:
            total += int(fields[1])
    return total


@functools.cache
def offset_of(program, function):
    return int(re.search(rf"^(\w+) T {function}$", os.popen(f"nm {program}").read(), re.M)[1], 16)


def is_patched(pid, program, function):
    """Whether this function of the program begins with a jump."""
    offset = offset_of(program, function)
    base = next(int(line.split("-")[0], 16) for line in open(f"/proc/{pid}/maps") if line.rstrip().endswith(str(program)))
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), 9, base + offset).removeprefix(b"\xf3\x0f\x1e\xfa")[0] == 0xE9


def with_cache(folder):
    return os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}


@contextlib.contextmanager
def untrained(subject, *options, prefix=(), **popen):
    """The subject, under `run` with no profile."""
    argv = [*prefix, PERFGUARD, "run", "-o", subject.store, *options, "--", *subject.command]
    with subject.log.open("w") as log:
        with started(*argv, stderr=log, env=with_cache(subject.log.parent), **popen) as subject.process:
            yield


def wait_until_said(log, words, process=None, meanwhile=lambda: None):
    def has_said():
        has_ended = process and process.poll() is not None
        meanwhile()
        assert words in log.read_text() or not has_ended, log.read_text()
        return words in log.read_text()

    wait_for(has_said, f"'{words}' in {log}", timeout=60)


@contextlib.contextmanager
def attaching(folder, pid, *options, **popen):
    with (folder / "attach.log").open("w") as log:
        argv = [PERFGUARD, "attach", "-o", folder / "incidents.db", *options, pid]
        with started(*argv, stderr=log, env=with_cache(folder), **popen) as process:
            yield process


@contextlib.contextmanager
def attached(folder, pid, *options, **popen):
    """Guards the process for the block, and must then detach cleanly."""
    log = folder / "attach.log"
    with attaching(folder, pid, *options, **popen) as process:
        wait_until_said(log, "attached to", process)
        yield process
        let_units_end(pid)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0, log.read_text()


@contextlib.contextmanager
def repeating(*actions):
    """Does each over and over, on a thread of its own. A failure comes out as the block ends."""
    done, failures = threading.Event(), []

    def repeat(action):
        try:
            while not done.wait(0.002):
                action()
        except Exception as failure:
            failures.append(failure)

    threads = [threading.Thread(target=repeat, args=[action]) for action in actions]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert not failures
