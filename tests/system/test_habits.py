"""A program that does unusual things to its own memory, or confines itself, is unharmed and still guarded."""

import contextlib
import functools
import os
import tempfile
from pathlib import Path

import pytest
from capabilities import need
from harness import SCRATCH, compiled, perfguard, started
from living import attached, children_of, private_code_kib, untrained, wait_until_said, with_cache
from processes import resident_kib
from safety import NOBODY
from shapes import BOTH_STALLS, Subject, idle_and_stall, shape


@functools.cache
def profile():
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    folder.chmod(0o755)
    return Subject(folder, shape("habits.c")).learn().profile


@contextlib.contextmanager
def learning(work, how, *habits, **popen):
    """Gives a client, the program's ID, and a function that waits for the guards and checks that they work."""
    subject = Subject(work, shape("habits.c"), *habits)
    with contextlib.ExitStack() as stack:
        if how == "run":
            stack.enter_context(untrained(subject, **popen))
            client, log = stack.enter_context(subject.client()), subject.log
            (pid,) = children_of(subject.process.pid)
        else:
            pid = stack.enter_context(started(*subject.command, **popen)).pid
            client, log = stack.enter_context(subject.client()), work / "attach.log"
            client.ask_ordinary()
            stack.enter_context(attached(work, pid))

        def finish(meanwhile=lambda: None):
            wait_until_said(log, "guarding", meanwhile=lambda: (client.ask_ordinary(), meanwhile()))
            idle_and_stall(client)

        yield client, pid, finish
    assert subject.stalls() == BOTH_STALLS


@pytest.fixture(params=["run", "attach"])
def how(request):
    if request.param == "attach":
        need("ptrace")
    return request.param


def test_code_that_the_program_made_writable_stays_so_and_bad_pointers_fail_as_usual(work, how):
    with learning(work, how, "writable") as (client, _, finish):
        assert client.query("pointers") == 5
        finish()
        client.ask("set", 5)
        assert client.query("constant") == 5
        assert client.query("pointers") == 5


def test_code_that_the_program_changed_or_moved_is_not_dropped(work, how):
    with learning(work, how, "changed", "moved") as (client, _, finish):
        finish()
        assert client.query("constant") == 77
        client.ask("moved", 9)


@pytest.mark.needs("root")
def test_program_that_locks_its_memory_stays_small_and_locked(work, how):
    subject, sizes = Subject(work, shape("habits.c"), "lock"), []
    with started(*subject.command) as alone, subject.client() as client:
        client.ask_ordinary()
        usual_kib, locked_kib = resident_kib(alone.pid), resident_kib(alone.pid, "VmLck")
    with learning(work, how, "lock") as (client, pid, finish):
        finish(lambda: sizes.append(resident_kib(pid)))
        assert max(sizes) < usual_kib + (16 << 10)
        assert resident_kib(pid, "VmLck") >= locked_kib and private_code_kib(pid) < 256


def test_ordinary_user_can_lock_all_within_the_usual_limit(work):
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    os.chown(work, user.get("user", -1), -1)
    # Alone, it has under 4 MiB mapped.
    with learning(work, "run", "lock", prefix=["prlimit", f"--memlock={6 << 20}"], **user) as (_, _, finish):
        finish()


@pytest.mark.needs("root")
def test_program_that_has_lost_sight_of_proc_still_drops_the_traced_code(work):
    with learning(work, "run", "chroot", cwd=work) as (_, pid, finish):
        traced_kib = private_code_kib(pid)
        finish()
        assert private_code_kib(pid) < traced_kib


@pytest.mark.quick
@pytest.mark.parametrize("act", ["strict", "no-mprotect", "no-sockets", "small-stack"])
def test_program_that_confines_itself_while_it_is_traced_ends_as_it_would_alone(work, act):
    if act == "strict":
        need("seccomp", "unfiltered")  # A process under a filter cannot enter strict mode.
    program = compiled("safety/last_acts.c", "-Wl,-z,now")
    done = perfguard("run", "-o", work / "incidents.db", "--", program, act, env=with_cache(work))
    assert (done.returncode, done.stdout) == (0, "ok\n"), done.stderr


def test_own_seccomp_filter_costs_nothing_while_it_allows_what_guarding_needs(work):
    with learning(work, "run", "sandbox") as (_, _, finish):
        finish()


def test_own_seccomp_filter_that_forbids_guarding_kills_nobody(work):
    subject = Subject(work, shape("habits.c"), "tight-sandbox")
    subject.profile = profile()
    with subject.guarded() as client:
        idle_and_stall(client)
        wait_until_said(subject.log, "confines itself")
    assert subject.process.returncode == 0
