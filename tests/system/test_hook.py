"""--on-incident."""

import contextlib
import json
import os
import signal
import sqlite3
from pathlib import Path

import pytest
from fleet import HOSTILE_NAME, metric, server_in
from harness import free_port, perfguard, supervisor_of, wait_for, wait_for_incident
from living import children_of, wait_until_said
from shapes import STALL_MS

# So that the short incidents of a busy machine do not use up the allowance.
OFTEN = "--on-incident-rate=600"


def lines_with(file, word):
    lines = file.read_text().splitlines(keepends=True) if file.exists() else []
    return [line for line in lines if word in line and line.endswith("\n")]


def is_running(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"


def test_the_command_reads_the_line_that_report_prints(work):
    server = server_in(work, handle_sum=HOSTILE_NAME + f"$(touch {work}/obeyed)")
    with server.guarded("-q", OFTEN, "--on-incident", f"cat >>{work}/heard") as client:
        client.ask("sum", -STALL_MS)
    (line,) = lines_with(work / "heard", "burn_cpu")
    assert line in perfguard("report", "--format=json", server.store).stdout.splitlines(keepends=True)
    assert not (work / "obeyed").exists()


def test_the_command_has_nothing_of_ours(work):
    server = server_in(work)
    looks = f"cd {work}; echo $# >count; cp /proc/self/status /proc/self/maps .; ls /proc/self/fd >fds; env >env; echo seen"
    with server.guarded("--metrics", free_port(), "--on-incident-rate=1", "--on-incident", looks) as client:
        client.ask("nap", STALL_MS)
        wait_until_said(server.log, "said:\n           seen\n")
    assert (work / "count").read_text() == "0\n"
    assert "SigBlk:\t0000000000000000" in (work / "status").read_text()
    assert "libperfguard" not in (work / "maps").read_text()
    assert (work / "fds").read_text().split() == ["0", "1", "2", "3"]  # The last is ls's own.
    assert "PERFGUARD_SUPERVISOR" not in (work / "env").read_text()


def test_a_hang_is_told_of_while_it_lasts_and_at_its_end(work):
    server = server_in(work)
    with server.guarded(OFTEN, "--on-incident", f"cat >>{work}/heard") as client:
        client.ask("nap", 3000)
    first, second = map(json.loads, lines_with(work / "heard", "take_nap"))
    assert first["id"] == second["id"] and (first["finished"], second["finished"]) == (False, True)


def test_it_runs_though_the_store_is_locked(work):
    server = server_in(work)
    with server.guarded(OFTEN, "--on-incident", f"cat >>{work}/heard") as client:
        with contextlib.closing(sqlite3.connect(server.store)) as database:
            database.execute("BEGIN IMMEDIATE")
            client.ask("nap", STALL_MS)
            wait_for(lambda: lines_with(work / "heard", "take_nap"), "the command")
        wait_for_incident(server.store, "take_nap")
    assert len(lines_with(work / "heard", "take_nap")) == 1


def test_repeats_of_a_frequent_problem_leave_room_for_a_new_one_that_is_shorter(work):
    server = server_in(work)
    with server.guarded("--on-incident-rate=8", "--on-incident", f"cat >>{work}/heard") as client:
        for _ in range(16):
            client.ask("nap", 150)
        client.ask("spin", 100)
        wait_for(lambda: lines_with(work / "heard", "burn_cpu"), "the command")
    assert len(lines_with(work / "heard", "take_nap")) < 16


def test_it_is_rate_limited_and_reaped(work):
    server, port = server_in(work), free_port()
    with server.guarded("--metrics", port, "--on-incident-rate=2", "--on-incident", f"cat >>{work}/heard") as client:
        for _ in range(6):
            client.ask("nap", 100)
        wait_for(lambda: metric(port, "hooks_total", result="succeeded") == 2, "the commands")
        wait_for(lambda: metric(port, "hooks_total", result="skipped") >= 4, "the rest to be skipped")
        assert not children_of(supervisor_of(*children_of(server.process.pid)))
    assert len(lines_with(work / "heard", "{")) == 2
    assert server.log.read_text().count("is skipped") == 1


@pytest.mark.parametrize("supervisor_dies", [False, True])
def test_one_that_hangs_holds_up_nothing_and_is_killed_with_its_children(work, supervisor_dies):
    server = server_in(work)
    hangs = f"trap '' TERM; sleep 600 & echo $! >>{work}/pids; wait"
    with server.guarded(OFTEN, "--on-incident-timeout=3", "--on-incident", hangs) as client:
        client.ask("sum", -100)
        sleeper = int(wait_for(lambda: lines_with(work / "pids", ""), "the command")[0])
        client.ask("nap", 100)
        wait_for_incident(server.store, "take_nap")
        assert is_running(sleeper)
        if supervisor_dies:
            os.kill(supervisor_of(*children_of(server.process.pid)), signal.SIGKILL)
        else:
            wait_until_said(server.log, "was killed after 3.0 s")
        wait_for(lambda: not any(is_running(int(pid)) for pid in lines_with(work / "pids", "")), "the timeout")


@pytest.mark.parametrize(
    "command, words",
    [
        ("./missing", "exited with status 127"),
        ("kill -9 $$", "died of signal 9"),
        (r"printf '\033[2J'; yes | head -c 9000000", r"\x1b[2J"),
    ],
)
def test_its_failure_and_a_little_of_its_output_are_passed_on(work, command, words):
    server = server_in(work)
    with server.guarded("--on-incident-rate=1", "--on-incident", command) as client:
        client.ask("nap", 100)
        wait_until_said(server.log, words)
    assert server.log.stat().st_size < 4096


@pytest.mark.parametrize("options", [["--on-incident="], ["--on-incident-rate=5"], ["--on-incident=a", "--on-incident=b"]])
def test_options_that_make_no_sense_are_refused(work, options):
    done = perfguard("run", *options, "--", "true", cwd=work)
    assert done.returncode == 125 and "--on-incident" in done.stderr
