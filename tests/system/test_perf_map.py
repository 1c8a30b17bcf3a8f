"""Generated code, named by the /tmp/perf-PID.map that its program writes."""

import contextlib
import os
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import BUILD, compiled, started, wait_for
from runtimes import read_stacks

pytestmark = pytest.mark.needs("ptrace", "perf-events")

INNER, OUTER = "[jit]!inner:0:a", "[jit]!outer:0:a"


@dataclass
class Jit:
    pid: int
    outer: int
    inner: int
    map: Path

    @property
    def lines(self):
        return f"{self.outer:x} 40 outer\n{self.inner:x} 40 inner\n"

    def stack(self, rounds=3):
        """The last of so many that one reader takes."""

        def last():
            stacks = read_stacks(self.pid, rounds)
            return stacks and (stacks[-1].has("[jit]") or stacks[-1].has("[anonymous]")) and stacks[-1]

        return wait_for(last, "a stack in generated code")


def program():
    return compiled("runtimes/perf_map.c", "-static", "-fno-omit-frame-pointer")


@contextlib.contextmanager
def running(how="blocked", *command):
    with started(*command or [program()], how, stdout=subprocess.PIPE) as process:
        outer, inner = (int(word, 16) for word in process.stdout.readline().split())
        jit = Jit(process.pid, outer, inner, Path(f"/tmp/perf-{process.pid}.map"))
        try:
            yield jit
        finally:
            process.kill()
            Path(f"/tmp/perf-{process.pid}.map").unlink(missing_ok=True)


@contextlib.contextmanager
def watching(jit):
    """One reader for as long as the block lasts. Gives a way to wait for its next such stack."""
    with started("stdbuf", "-oL", BUILD / "tests/read_stacks", jit.pid, 10000, stdout=subprocess.PIPE, text=True) as reader:

        def wait_until(*names):
            expected = [f"[jit]!{name}:0:a" for name in names]
            assert any([frame for frame in line.split("\t") if "[jit]" in frame] == expected for line in reader.stdout)

        yield wait_until


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@pytest.mark.parametrize("how, script", [("framed", [INNER, OUTER]), ("blocked", [INNER, OUTER]), ("frameless", [INNER])])
def test_generated_frames_are_named_once_and_lead_to_their_native_caller(how, script):
    with running(how) as jit:
        jit.map.write_text(jit.lines)
        stack = jit.stack()
    assert stack.script == script and stack.quality == "whole"
    assert stack.frames[stack.frames.index(INNER):][:len(script) + 2] == [*script, "perf_map!enter", "perf_map!main"]


def test_the_map_is_followed_as_it_appears_grows_and_is_replaced():
    with running() as jit, watching(jit) as wait_until:
        wait_until()
        jit.map.write_text(jit.lines)
        wait_until("inner", "outer")
        append(jit.map, f"{jit.inner:x} 40 second\n{jit.outer:x} 40 unfin")
        wait_until("second", "outer")
        append(jit.map, "ished\n")
        wait_until("second", "unfinished")
        jit.map.write_text(f"{jit.outer:x} 80 short\n")
        wait_until("short", "short")
        jit.map.unlink()
        jit.map.write_text(jit.lines)
        wait_until("inner", "outer")


def test_a_later_line_overrides_only_the_addresses_that_it_covers():
    """Each function calls at offsets 8 and 9. Lines for other code push these through many merges."""
    with running() as jit:
        others = "".join(f"{0x900000000 - 16 * i:x} 10 other\n" for i in range(40000))
        lines = [f"{jit.inner:x} 40 old\n", f"{jit.outer:x} 80 wide\n"]
        lines += [f"{jit.outer:x} a part\n", f"{jit.inner + 10:x} 9 past\n"]
        jit.map.write_text(others.join(lines))
        assert jit.stack(rounds=10).script == ["[jit]!wide:0:a", "[jit]!part:0:a"]


def test_odd_lines_are_understood_and_bad_ones_passed_over():
    with running() as jit:
        good = f"0x{jit.outer:X} 0x40 void a::b(int, char)\r\n{jit.inner:016x}\t40  \x1b[2J\n"
        bad = [f"{jit.inner:x} {rest}" for rest in ("40", "40 ", "0 empty", "-1 negative", "4g0 x", "f" * 16 + " wraps")]
        bad += ["", "\0" * 99, "f" * 99 + " 40 huge", "x" * 65536 + f"{jit.inner:x} 40 tail", f"{jit.inner:x} 40 torn"]
        jit.map.write_text("0 ffffffff not native code\n" + good + "\n".join(bad))
        done = subprocess.run([BUILD / "sanitized/tests/read_stacks", str(jit.pid), "3"], capture_output=True, timeout=60)
        assert (done.returncode, done.stderr) == (0, b"")
        assert jit.stack().script == ["[jit]!\\x1b[2J:0:a", "[jit]!void a::b(int, char):0:a"]


def test_a_map_past_the_limit_names_nothing_and_says_so():
    with running() as jit:
        jit.map.write_text(jit.lines + "".join(f"{16 * i:x} 8 f\n" for i in range(400000)))
        done = subprocess.run([BUILD / "tests/read_stacks", str(jit.pid), "20"], capture_output=True, text=True, timeout=60)
    assert "is too big" in done.stderr and "[anonymous]" in done.stdout and "[jit]" not in done.stdout


@pytest.mark.parametrize("fault", ["stale", "link", "pipe", pytest.param("foreign", marks=pytest.mark.needs("root"))])
def test_a_file_that_may_not_be_the_programs_own_is_not_read(fault, tmp_path):
    with running() as jit:
        if fault == "pipe":
            os.mkfifo(jit.map)
        else:
            if fault == "link":
                jit.map.symlink_to(tmp_path / "elsewhere")
            jit.map.write_text(jit.lines)
        if fault == "stale":
            os.utime(jit.map, (time.time() - 600,) * 2)
        if fault == "foreign":
            os.chown(jit.map, 65534, 65534)
        assert not jit.stack().script


@pytest.mark.needs("namespaces", "proc-children")
def test_a_container_has_its_own_ids_and_its_links_stay_within_it(tmp_path):
    (tmp_path / "tmp").symlink_to("/scratch")
    (tmp_path / "scratch").mkdir()
    shutil.copy(program(), tmp_path)
    with running("blocked", "unshare", "--pid", "--kill-child", f"--root={tmp_path}", "/perf_map") as jit:
        jit.pid = int(Path(f"/proc/{jit.pid}/task/{jit.pid}/children").read_text())
        (tmp_path / "scratch/perf-1.map").write_text(jit.lines)
        assert jit.stack().script == [INNER, OUTER]
