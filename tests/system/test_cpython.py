"""CPython's frames, read from outside."""

import contextlib
import struct
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, started, wait_for
from runtimes import PROGRAMS, assert_survives_garbling, read_stacks, versions

pytestmark = pytest.mark.needs("ptrace", "perf-events")
each_version = pytest.mark.parametrize("python", versions("python3"))


@contextlib.contextmanager
def running(python, work):
    with started(python, "-I", PROGRAMS / "cpython.py", work, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        yield process.pid


def find(pid, condition):
    return wait_for(lambda: next(filter(condition, read_stacks(pid, 10)), None), "such a stack")


@each_version
def test_a_running_thread_has_its_lines_its_builtin_and_its_native_frames(python):
    with running(python, "match") as pid:
        stack = find(pid, lambda stack: stack.has("Pattern.match") and stack.frames[0] not in stack.script)
    assert stack.script == [
        "[builtin]!re.Pattern.match:0:r",
        "cpython.py!Größe.__init__:14:a",
        "cpython.py!match:31:a",
        "cpython.py!<module>:42:a",
    ]
    assert stack.quality == "whole" and stack.has("libc.so.6!__libc_start_main")


@each_version
def test_a_blocked_thread_is_followed_through_a_generator_and_a_callback_from_c(python):
    with running(python, "match") as pid:
        stack = find(pid, lambda stack: stack.has("!nap:") and stack.has("nanosleep"))
    assert stack.script[:2] == ["[builtin]!time.sleep:0:r", "cpython.py!nap:18:a"]
    assert stack.script[2] == "cpython.py!sleeper.<locals>.<lambda>:22:a"
    assert stack.script[3].startswith("encoder.py!JSONEncoder.iterencode:") and stack.script[3].endswith(":r")
    assert "cpython.py!sleeper:22:a" in stack.script and stack.quality == "whole"


@each_version
def test_a_wait_for_the_gil_names_its_holder(python):
    with running(python, "match") as pid:
        stack = find(pid, lambda stack: stack.has("!waiter:") and stack.holder)
    assert (stack.waits_for, stack.holder) == ("the GIL", pid)


@each_version
def test_a_collection_is_named_only_in_the_thread_that_does_it(python):
    with running(python, "collect") as pid:
        stack = find(pid, lambda stack: stack.has("garbage") and stack.has("gc.collect"))
        others = [stack for stack in read_stacks(pid, 20) if stack.has("!nap:")]
    assert stack.script[:3] == ["[builtin]!(garbage collection):0:r", "[builtin]!gc.collect:0:r", "cpython.py!collect:35:a"]
    assert others and not any(stack.has("garbage") for stack in others)


@each_version
def test_garbled_memory_does_no_harm(python):
    with running(python, "match") as pid:
        assert_survives_garbling(pid)


def test_an_unknown_version_is_refused_and_gives_native_frames(tmp_path):
    version = int(subprocess.check_output(["/usr/bin/python3", "-c", "import sys; print(sys.hexversion)"]))
    python = tmp_path / "python3"
    real, future = struct.pack("Q", version), struct.pack("Q", 0x036300f0)
    python.write_bytes(Path("/usr/bin/python3").read_bytes().replace(real, future))
    python.chmod(0o755)
    with running(python, "match") as pid:
        done = subprocess.run([BUILD / "tests/read_stacks", str(pid), "5"], capture_output=True, text=True, check=True)
    assert "cannot read this release of Python 3.99, so stacks have only its native frames" in done.stderr
    assert "_PyEval_EvalFrameDefault" in done.stdout and "cpython.py" not in done.stdout
