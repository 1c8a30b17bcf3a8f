"""`attach` guards a running process, and leaves it as it was."""

import contextlib
import functools
import os
import random
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
import safety
from harness import SCRATCH, compiled, free_port, perfguard, started, wait_for
from living import attached, attaching, changed_code, children_of, private_code_kib, repeating, wait_until_said
from safety import NOBODY, confined
from shapes import BOTH_STALLS, OneShotClient, Subject, idle_and_stall, shape

CYCLES = int(os.environ.get("ATTACH_CYCLES", 25))
RESTLESS = "../attach/restless.c"
pytestmark = pytest.mark.needs("ptrace")


@functools.cache
def profile_of(source):
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    folder.chmod(0o755)
    profile = Subject(folder, shape(source)).learn().profile
    profile.chmod(0o644)
    return profile


@contextlib.contextmanager
def serving(work, source, launcher=(), **popen):
    """The program, with no perfguard. It must still be running when the block ends."""
    subject = Subject(work, shape(source), launcher=launcher)
    with started(*subject.command, **popen) as subject.process, subject.client() as client:
        client.ask_ordinary()
        yield subject, client
        client.ask_ordinary()
        assert subject.process.poll() is None
        subject.process.kill()  # The first process of a PID namespace ignores SIGTERM.


def family_of(pid):
    return [pid, *(member for child in children_of(pid) for member in family_of(child))]


def footprint(pid):
    """Private memory in KiB, and the numbers of mappings and of descriptors."""
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    memory = sum(int(status[key].split()[0]) for key in ("RssAnon", "RssShmem"))
    return memory, len(Path(f"/proc/{pid}/maps").read_text().splitlines()), len(os.listdir(f"/proc/{pid}/fd"))


@pytest.mark.parametrize(
    "source",
    [
        "single_loop.c",
        "thread_per_connection.c",
        "process_per_connection.c",
        pytest.param("drop_root.c", marks=pytest.mark.needs("root")),
    ],
)
def test_stalls_are_reported_and_the_code_is_restored(work, source):
    with serving(work, source) as (subject, client), contextlib.ExitStack() as later:
        with attached(work, subject.process.pid, "-p", profile_of(source)):
            assert all("libc.so.6" in changed_code(pid) for pid in family_of(subject.process.pid))
            idle_and_stall(client)
            later.enter_context(subject.client()).ask_ordinary()
        assert subject.stalls() == BOTH_STALLS
        assert [changed_code(pid) for pid in family_of(subject.process.pid) if changed_code(pid)] == []
        assert {private_code_kib(pid) for pid in family_of(subject.process.pid)} == {0}


@pytest.mark.quick
def test_first_request_to_a_thread_that_was_already_waiting_is_guarded(work):
    with serving(work, "thread_per_connection.c") as (subject, client):
        for stalls in (1, 2):
            with attached(work, subject.process.pid, "-p", profile_of("thread_per_connection.c")):
                client.ask("sum", -300)
            assert subject.stalls() == stalls * [("burn_cpu", "on-cpu")]


@pytest.mark.parametrize("is_detached", [False, True], ids=["attached", "detached"])
def test_thread_that_was_already_waiting_can_still_be_cancelled(work, is_detached):
    subject, profile = Subject(work, shape("habits.c")), profile_of("habits.c")
    with started(*subject.command) as server, subject.client() as idle, subject.client() as client:
        idle.ask_ordinary()
        with attaching(work, server.pid, "-p", profile) as guard:
            wait_until_said(work / "attach.log", "attached to", guard)
            client.ask("sum", -300)
            if is_detached:
                guard.terminate()
                assert guard.wait(30) == 0
            server.terminate()
            assert server.wait(30) == 0
    assert subject.stalls() == [("burn_cpu", "on-cpu")]


def test_unit_that_was_under_way_is_no_incident_and_sleeps_its_time(work):
    with serving(work, "thread_per_connection.c") as (subject, client):
        profile, began = profile_of("thread_per_connection.c"), time.monotonic()
        client.send("nap", 1500)
        with attached(work, subject.process.pid, "-p", profile):
            assert client.receive("nap") == 1500
            assert time.monotonic() - began >= 1.5
            time.sleep(0.3)
        assert subject.stalls() == []


@pytest.mark.needs("proc-sched")
def test_epoll_wait_does_not_start_its_timeout_afresh(work):
    with started(compiled("attach/timer.c"), 7000, stdout=subprocess.PIPE) as timer:
        assert timer.stdout.readline() == b"waiting\n"
        time.sleep(3)
        with attached(work, timer.pid):
            pass
        result, took_ms = map(float, timer.stdout.readline().split())
    assert result == 0 and 7000 <= took_ms < 9500


def test_with_no_profile_it_learns_and_next_time_remembers(work):
    log = work / "attach.log"
    with serving(work, RESTLESS) as (subject, client):
        with attached(work, subject.process.pid) as guard:
            wait_until_said(log, "guarding", guard, client.ask_ordinary)
            client.ask("sum", -300)
        assert ("burn_cpu", "on-cpu") in subject.stalls()
        assert changed_code(subject.process.pid) == set()
        with attached(work, subject.process.pid):
            assert "profile that was saved" in log.read_text()


def test_where_code_cannot_change_under_threads_it_still_goes_on_to_guard(work):
    log = work / "attach.log"
    with serving(work, "thread_per_connection.c", confined("mdwe")) as (subject, client):
        with attached(work, subject.process.pid) as guard:
            wait_until_said(log, "guarding", guard, client.ask_ordinary)
            idle_and_stall(client)
        assert subject.stalls() == BOTH_STALLS and "unguarded" not in log.read_text()
        assert changed_code(subject.process.pid) == set()


def test_launcher_that_becomes_its_program_ends_the_attachment_and_is_unharmed(work):
    subject, log = Subject(work, shape("single_loop.c")), work / "attach.log"
    script = 'read line; exec "$@"'
    with started("sh", "-c", script, "sh", *subject.command, stdin=subprocess.PIPE) as launcher:
        with attaching(work, launcher.pid) as guard:
            wait_until_said(log, "attached to", guard)
            launcher.stdin.close()
            assert guard.wait(30) == 0
        assert f"now runs another program, {shape('single_loop.c')}" in log.read_text()
        with subject.client() as client:
            client.ask_ordinary()


@pytest.mark.parametrize("call", ["exec", "exit"])
def test_program_that_leaves_while_its_threads_are_being_stopped_is_not_held_up(work, call):
    log = work / "attach.log"
    with started(compiled("attach/leaver.c"), call, stdout=subprocess.PIPE) as program:
        assert program.stdout.readline() == b"ready\n"
        for _ in range(20):  # On a busy machine it can miss the moment.
            with attaching(work, program.pid) as guard:
                wait_for(lambda: guard.poll() is not None or "attached to" in log.read_text(), "attach to be done")
            if program.poll() is not None or "attached to" not in log.read_text():
                break
        assert program.wait(10) == 42
        assert "does not stop" not in log.read_text() and "is busy" not in log.read_text()


def test_cycles_on_a_busy_server_do_no_harm_and_leave_nothing(work):
    profile = profile_of(RESTLESS)
    with serving(work, RESTLESS) as (subject, client), subject.client() as second:
        pid = subject.process.pid

        def cycle(count):
            one_shot = OneShotClient(subject.port)
            with repeating(client.ask_ordinary, second.ask_ordinary, lambda: one_shot.ask("sum", 10)):
                for number in range(count):
                    with attached(work, pid, *(["-p", profile] if number % 3 else ["--relearn"])):
                        time.sleep(0.01)
            with attached(work, pid, "-p", profile):
                pass
            return footprint(pid)

        # libc keeps the stacks of threads that have ended, so let it have as many as it will.
        with contextlib.ExitStack() as crowd:
            for _ in range(8):
                crowd.enter_context(subject.client()).ask_ordinary()
        memory, mappings, descriptors = cycle(6)
        later_memory, later_mappings, later_descriptors = cycle(CYCLES)
        print(f"{CYCLES} cycles: {memory} to {later_memory} KiB, {mappings} to {later_mappings} mappings")
        # A stack may still reach a page that it had not before.
        assert later_memory - memory < 96 and later_mappings - mappings <= 2
        assert later_descriptors == descriptors
        assert changed_code(pid) == set()


def test_no_call_is_disturbed(work):
    port, profile = free_port(), safety.server_profile()
    with started(safety.server_program(), port) as server, safety.Client(port) as client:
        faults = []
        with repeating(lambda: faults.append(client.ask("audit", 100))):
            for _ in range(10):
                with attached(work, server.pid, "-p", profile):
                    pass
        assert set(faults) == {0} and client.ask("spoiled") == 0


def test_thread_in_a_blocked_write_is_waited_for_and_its_write_comes_back_whole(work):
    log = work / "attach.log"
    with serving(work, RESTLESS) as (subject, client), subject.client() as writer:
        pid, profile = subject.process.pid, profile_of(RESTLESS)
        writer.send("clog", 1)
        with attaching(work, pid, "-p", profile) as guard:
            wait_until_said(log, "a thread is in a transfer", guard)
            assert changed_code(pid) == set()
            client.ask("unclog", 1)
            assert writer.receive("clog") == 1
            wait_until_said(log, "attached to", guard)
            # Leaving cannot wait for ever.
            writer.send("clog", 2)
            time.sleep(0.2)
        assert guard.returncode == 0 and changed_code(pid) == set()
        client.ask("unclog", 2)
        assert writer.receive("clog") == 2


def test_profile_of_an_earlier_build_is_carried_over(work):
    subject = Subject(work, shape("single_loop.c", "-falign-functions=64"))
    with started(*subject.command) as server, subject.client() as client:
        with attached(work, server.pid, "-p", profile_of("single_loop.c")):
            idle_and_stall(client)
    assert "carried" in (work / "attach.log").read_text() and subject.stalls() == BOTH_STALLS


def test_stopped_process_is_restored_and_stays_stopped(work):
    with serving(work, "single_loop.c") as (subject, client), contextlib.ExitStack() as later:
        with attached(work, subject.process.pid, "-p", profile_of("single_loop.c")):
            later.enter_context(safety.stopped(subject.process.pid))
        assert changed_code(subject.process.pid) == set() and safety.state_of(subject.process.pid) == "T"


def test_killing_attach_still_detaches(work):
    with serving(work, "single_loop.c") as (subject, client):
        with attaching(work, subject.process.pid, "-p", profile_of("single_loop.c")) as guard:
            wait_until_said(work / "attach.log", "attached to", guard)
            os.killpg(guard.pid, signal.SIGKILL)
            wait_until_said(work / "attach.log", "detached")
        assert changed_code(subject.process.pid) == set()


def test_program_outlives_all_of_perfguard_being_killed_at_any_moment(work):
    chance, source = random.Random(8), "thread_per_connection.c"
    profile = profile_of(source)
    with serving(work, source) as (subject, client), repeating(client.ask_ordinary):
        pid = subject.process.pid
        for number in range(CYCLES):
            with attaching(work, pid, *(["-p", profile] if number % 2 else [])) as guard:
                (supervisor,) = wait_for(lambda: children_of(guard.pid), "the supervisor")
                time.sleep(chance.uniform(0, 0.03))
                os.kill(supervisor, signal.SIGKILL)
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(supervisor, signal.SIGKILL)
        with attached(work, pid, "-p", profile):
            pass
        assert changed_code(pid) == set()


def test_it_ends_with_the_program_and_refuses_a_second_guard(work):
    profile = profile_of("single_loop.c")
    with started(shape("single_loop.c"), free_port()) as server, attaching(work, server.pid, "-p", profile) as guard:
        wait_until_said(work / "attach.log", "attached to", guard)
        second = perfguard("attach", "-p", profile, "-o", work / "second.db", server.pid)
        assert second.returncode == 2 and "already watched" in second.stderr
        assert changed_code(server.pid)
        server.terminate()
        assert guard.wait(30) == 0


def test_two_that_attach_at_once_do_no_harm(work):
    profile, folders = profile_of("single_loop.c"), [work / "first", work / "second"]
    for folder in folders:
        folder.mkdir()
    with serving(work, "single_loop.c") as (subject, client), repeating(client.ask_ordinary):
        for _ in range(8):
            with contextlib.ExitStack() as both:
                guards = [both.enter_context(attaching(folder, subject.process.pid, "-p", profile)) for folder in folders]
                wait_for(lambda: any(guard.poll() == 2 for guard in guards), "one to give way")
            assert changed_code(subject.process.pid) == set()


@pytest.mark.needs("namespaces")
def test_across_namespaces(work):
    """The program sees neither perfguard's files nor a /proc, and we do not see the program's file."""
    source, inside = "thread_per_connection.c", work / "inside"
    inside.mkdir()
    unshare = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
    hide = "mount -t tmpfs none"
    script = f'{hide} {inside} && cp "$0" {inside} && {hide} {SCRATCH} && {hide} /proc'
    launcher = [*unshare, "sh", "-c", f'{script} && exec {inside}/thread_per_connection "$1"']
    with serving(work, source, launcher) as (subject, client):
        (pid,) = children_of(subject.process.pid)
        with attached(work, pid, "-p", profile_of(source)):
            idle_and_stall(client)
        assert subject.stalls() == BOTH_STALLS
        assert {incident["pid"] for incident in subject.long_incidents()} == {pid}


@pytest.mark.needs("root", "unfiltered")
def test_seccomp_filter_that_would_kill_is_named_and_a_harmless_one_is_not(work):
    profile = profile_of("single_loop.c")
    with serving(work, "single_loop.c", confined("kill=ptrace", "kill=recvmsg")) as (subject, client):
        done = perfguard("attach", "-p", profile, "-o", subject.store, subject.process.pid)
        assert done.returncode == 2 and "would kill it for calling recvmsg" in done.stderr
    with serving(work, "single_loop.c", confined("kill=ptrace", "mdwe")) as (subject, client):
        with attached(work, subject.process.pid, "-p", profile):
            idle_and_stall(client)
        assert subject.stalls() == BOTH_STALLS and changed_code(subject.process.pid) == set()


@pytest.mark.needs("root")
def test_user_without_root_is_told_what_to_grant(work):
    shutil.chown(work, NOBODY)
    words = ["attach", "-p", profile_of("single_loop.c"), "-o", work / "incidents.db"]
    with serving(work, "single_loop.c") as (subject, client):
        done = perfguard(*words, subject.process.pid, user=NOBODY)
        assert done.returncode == 2 and "CAP_SYS_PTRACE" in done.stderr


@pytest.mark.needs("root", "user-ptrace")
def test_user_without_root_may_vouch_for_a_filter_that_only_root_can_read(work):
    shutil.chown(work, NOBODY)
    words = ["attach", "-p", profile_of("single_loop.c"), "-o", work / "incidents.db"]
    with serving(work, "single_loop.c", confined("kill=ptrace"), user=NOBODY) as (subject, client):
        done = perfguard(*words, subject.process.pid, user=NOBODY)
        assert done.returncode == 2 and "--trust-seccomp" in done.stderr
        with attached(work, subject.process.pid, *words[1:3], "--trust-seccomp", user=NOBODY):
            idle_and_stall(client)
        assert subject.stalls() == BOTH_STALLS


def test_process_in_which_nothing_can_be_patched_is_not_said_to_be_attached(work):
    profile = profile_of("thread_per_connection.c")
    with serving(work, "thread_per_connection.c") as (subject, client):
        pid = subject.process.pid
        with attached(work, pid, "-p", profile):
            libc = [line.split() for line in open(f"/proc/{pid}/maps") if "libc.so" in line and " r-xp " in line][0]
            start, end = (int(address, 16) for address in libc[0].split("-"))
            memory = os.open(f"/proc/{pid}/mem", os.O_RDWR)
            patched = os.pread(memory, end - start, start)
        plain = os.pread(memory, end - start, start)
        # As another tool's breakpoints would, while nothing runs them.
        sites = [at for at in range(len(plain)) if patched[at] == 0xE9 != plain[at]]
        for at in sites:
            os.pwrite(memory, b"\xcc", start + at)
        done = perfguard("attach", "-p", profile, "-o", subject.store, pid)
        for at in sites:
            os.pwrite(memory, plain[at : at + 1], start + at)
        os.close(memory)
        assert done.returncode == 2 and "can be patched" in done.stderr and "attached" not in done.stderr


@pytest.mark.needs("root", "user-ptrace")
def test_member_that_can_no_longer_be_reached_is_named_and_rids_itself_of_the_tracing(work):
    shutil.chown(work, NOBODY)
    port, log = free_port(), work / "attach.log"
    with started(safety.server_program(), port, user=NOBODY) as server, safety.Client(port) as client:
        with attaching(work, server.pid, user=NOBODY) as guard:
            wait_until_said(log, "attached to", guard)
            assert client.ask("patched") and client.ask("hide") == 0
        assert guard.returncode == 2 and "keeps its guards" in log.read_text()
        client.load()
        assert client.ask("patched") == 0


def test_wrong_process_is_refused(work):
    with started("sleep", 30) as sleeper:
        refusals = {sleeper.pid: "the profile is of", 2**31 - 1: "No such process", "redis": "ID of one process"}
        for pid, words in refusals.items():
            done = perfguard("attach", "-p", profile_of("single_loop.c"), "-o", work / "incidents.db", pid)
            assert done.returncode == 2 and words in done.stderr
