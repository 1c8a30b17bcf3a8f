"""Drives the built perfguard as a user would."""

import atexit
import contextlib
import functools
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import stage
from processes import supervisor_of  # noqa: F401
from stage import ROOT, SCENARIOS, free_port  # noqa: F401

BUILD = ROOT / "build"
FIXTURES = ROOT / "tests" / "fixtures"

# A copy, which other users can run even if the checkout lies in a private folder.
SCRATCH = Path(tempfile.mkdtemp(prefix="perfguard-test-bin-"))
SCRATCH.chmod(0o755)
atexit.register(shutil.rmtree, SCRATCH, ignore_errors=True)
PERFGUARD = Path(shutil.copy(BUILD / "perfguard", SCRATCH))
shutil.copy(BUILD / "libperfguard-agent.so", SCRATCH)
shutil.copytree(BUILD / "sim", SCRATCH / "sim", ignore=shutil.ignore_patterns("*.p"))
os.environ["XDG_CACHE_HOME"] = str(SCRATCH / "cache")  # The developer's own audits and profiles stay out of it.


def perfguard(*arguments, timeout=120, **options):
    """Runs one command to its end."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    argv = [PERFGUARD, *map(str, arguments)]
    return subprocess.run(argv, capture_output=True, text=True, errors="replace", timeout=timeout, check=False, **options)


@functools.cache
def compiled(source, *flags, compiler="gcc"):
    """A program from tests/fixtures. It exports its functions, as the stock servers do."""
    output = Path(tempfile.mkdtemp(dir=SCRATCH)) / Path(source).stem
    output.parent.chmod(0o755)
    common = ["-O2", "-D_GNU_SOURCE", "-Wall", "-Werror", "-pthread", "-rdynamic"]
    subprocess.run([compiler, *common, FIXTURES / source, "-o", output, *flags], check=True)
    return output


def wait_for(condition, what, timeout=30):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return value


def is_runnable(pid):
    """Whether any thread of the process, or of its descendants, is running or waiting for a CPU."""
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            state = (task / "stat").read_bytes().rsplit(b")", 1)[1].split()[0]
            if state == b"R" or any(map(is_runnable, (task / "children").read_text().split())):
                return True
    return False


def let_units_end(pid):
    """A unit ends after its reply is sent, and on a busy machine well after. A program may also never sleep."""
    deadline = time.monotonic() + 0.5
    while is_runnable(pid) and time.monotonic() < deadline:
        time.sleep(0.002)


@contextlib.contextmanager
def started(*argv, **options):
    """A process in a session of its own. It is asked to end with the block, and nothing of its group outlives that."""
    options.setdefault("stdin", subprocess.DEVNULL)
    with subprocess.Popen(list(map(str, argv)), start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(60)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def incidents(store):
    done = perfguard("report", "--format=json", store)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def has_frame(incident, function):
    return any(frame.endswith("!" + function) for frame in incident["stack"])


def wait_for_incident(store, function, finished=True):
    """The longest incident with that function on its stack. A busy machine adds others, which no test may mind."""

    def longest():
        found = [i for i in incidents(store) if has_frame(i, function) and i["finished"] == finished]
        return max(found, key=lambda incident: incident["elapsed_ms"], default=None)

    return wait_for(longest, f"an incident in {function}")


class Scenario(stage.Scenario):
    """One of tests/scenarios, with the steps that tests share."""

    def __init__(self, name, folder):
        super().__init__(SCENARIOS / name, folder)
        self.log = self.out / "log"

    @contextlib.contextmanager
    def serving(self, *prefix):
        try:
            with self.serve(self.log.name, *prefix) as process:
                yield process
                stage.stop(process, 60)
        finally:
            self.do("teardown")

    def train(self, seconds=5):
        self.learn(PERFGUARD, seconds, "--trace", seconds / 2)

    def guarded(self, *options):
        return self.serving(PERFGUARD, "run", "-p", self.profile, "-o", self.store, *options, "--")
