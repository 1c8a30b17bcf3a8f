"""`run` with no profile learns on live traffic, and `--ceiling` caps what any command learned."""

import json
import time

import pytest
from harness import incidents, perfguard, wait_for
from living import changed_code, children_of, is_patched, untrained, wait_until_said, with_cache
from safety import confined
from shapes import BOTH_STALLS, Subject, idle_and_stall, shape


def test_it_waits_for_load_learns_no_stall_guards_and_remembers(work):
    program = shape("single_loop.c")
    subject = Subject(work, program)

    def load_until(words):
        client.ask_ordinary()
        client.ask("sum", -400)
        client.ask("nap", 400)
        wait_until_said(subject.log, words, subject.process, client.ask_ordinary)

    with untrained(subject):
        time.sleep(3.5)
        wait_until_said(subject.log, "waiting for load", subject.process)
        assert "tracing" not in subject.log.read_text()
        with subject.client() as client:
            (pid,) = children_of(subject.process.pid)
            assert is_patched(pid, program, "find_kind")
            load_until("now timing")
            load_until("guarding")
            assert not is_patched(pid, program, "find_kind")
            idle_and_stall(client)
    assert subject.stalls() == BOTH_STALLS
    (saved,) = (work / "cache" / "perfguard").iterdir()
    assert perfguard("show", saved).returncode == 0

    with untrained(subject), subject.client() as client:
        idle_and_stall(client)
    assert subject.stalls() == 2 * BOTH_STALLS and "learning" not in subject.log.read_text()

    def learns_again(*options):
        with untrained(subject, *options), subject.client() as client:
            client.ask_ordinary()
        return "no profile is saved" in subject.log.read_text()

    assert learns_again("--relearn") and not learns_again()
    subject.command.append("another argument")
    assert learns_again()
    subject.command.pop()
    saved.write_text("{")
    assert learns_again() and "will not do" in subject.log.read_text()


def test_probes_that_a_starting_server_answers_are_not_its_load(work):
    subject = Subject(work, shape("../attach/slow_starter.c"))
    with untrained(subject), subject.client() as client:
        for _ in range(20):
            client.ask("sum", 10)
        assert "tracing" not in subject.log.read_text()
        client.ask("started", 1)
        wait_until_said(subject.log, "tracing", subject.process, client.ask_ordinary)


@pytest.mark.parametrize("restrictions", [["mdwe"], ["mdwe", "refuse=pwrite64"]], ids=" ".join)
def test_where_the_agent_cannot_write_its_jumps_the_supervisor_does(work, restrictions):
    subject = Subject(work, shape("thread_per_connection.c"), launcher=confined(*restrictions))
    with untrained(subject), subject.client() as client:
        wait_until_said(subject.log, "guarding", subject.process, client.ask_ordinary)
        idle_and_stall(client)
    assert subject.stalls() == BOTH_STALLS and "unguarded" not in subject.log.read_text()


def test_where_nobody_can_change_code_under_threads_the_next_run_guards(work):
    subject, prefix = Subject(work, shape("thread_per_connection.c")), confined("mdwe", "kill=ptrace")
    with untrained(subject, prefix=prefix), subject.client() as client:
        wait_until_said(subject.log, "the next run", subject.process, client.ask_ordinary)
        client.ask_ordinary()
        assert not is_patched(*children_of(subject.process.pid), subject.command[0], "find_kind")
    with untrained(subject, prefix=prefix), subject.client() as client:
        idle_and_stall(client)
    assert subject.stalls() == BOTH_STALLS


def test_program_with_no_units_is_rid_of_its_patches(work):
    subject = Subject(work, None)
    subject.command = ["bash", "-c", "while :; do :; done"]
    with untrained(subject):
        wait_until_said(subject.log, "goes unguarded", subject.process)
        (pid,) = children_of(subject.process.pid)
        wait_for(lambda: not changed_code(pid), "the patches to go")
        assert subject.process.poll() is None
    assert not (work / "cache").exists()


def test_short_command_keeps_its_output_and_status(work):
    done = perfguard("run", "-q", "-o", work / "incidents.db", "--", "sh", "-c", "echo hello; exit 7", env=with_cache(work))
    assert (done.returncode, done.stdout, done.stderr) == (7, "hello\n", "")


def test_file_that_is_no_store_is_refused_before_the_program_starts(work):
    (work / "notes").write_text("not a database, and not to be lost\n" * 10)
    done = perfguard("run", "-o", work / "notes", "--", "echo", "started", env=with_cache(work))
    assert (done.returncode, done.stdout) == (125, "")


def test_ceiling_catches_a_type_that_was_slow_in_training(work):
    def load(client):
        client.ask_ordinary()
        client.ask("nap", 40)

    def thresholds():
        return [kind["threshold_ms"] for kind in json.loads(subject.profile.read_text())["types"]]

    subject = Subject(work, shape("single_loop.c")).learn(load)
    assert max(thresholds()) > 80
    with subject.guarded("--ceiling", 25) as client:
        load(client)
    assert any(i["elapsed_ms"] >= 40 and i["type"] and round(i["threshold_ms"]) == 25 for i in incidents(subject.store))
    subject.learn(load, ["--ceiling", 25])
    assert max(thresholds()) == 25
