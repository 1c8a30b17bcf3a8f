"""Whoever serves the clients is guarded, or else perfguard says so."""

import contextlib
import os
import shutil
import subprocess
import time

import pytest
from fleet import metric
from harness import PERFGUARD, free_port, started, wait_for, wait_for_incident
from living import attached, attaching, untrained, wait_until_said, with_cache
from processes import read
from shapes import SHAPES, STALL_MS, Subject, connected, shape

LONGEST_LOOK_S = 5.5  # Until the supervisor has seen which process leads, and where it listens.


@contextlib.contextmanager
def guarded_untrained(how, server, *options):
    """Gives the log."""
    folder = server.log.parent
    if how == "run":
        with untrained(server, *options):
            yield server.log
        return
    with started(*server.command) as server.process:
        with server.client(), attached(folder, server.process.pid, *options):
            yield folder / "attach.log"


def load_until(server, log, words, times=1):
    def has_said():
        client.ask_ordinary()
        return log.read_text().count(words) >= times

    with server.client() as client:
        wait_for(has_said, f"'{words}' in {log}", timeout=60)


def is_guarded(server, port):
    """By way of the metrics, since after a daemon has left its starter nothing is printed."""
    with server.client() as client, contextlib.suppress(OSError):
        client.ask_ordinary()
        is_whole = metric(port, "guarding") and not metric(port, "unguarded_processes")
        return is_whole and metric(port, "guarded_threads")


def has_agent(pid):
    return read(pid, "environ") == b"INHERITS=1\0" and b"perfguard-slots" in read(pid, "maps")


@pytest.mark.parametrize(
    "how, way, is_new_build",
    [
        ("attach", "fork", False),
        ("attach", "fork and quit", False),
        ("attach", "exec", True),
        ("run", "fork", True),
        ("run", "exec", True),
    ],
)
def test_successor_is_followed(work, how, way, is_new_build):
    program, port = shutil.copy(shape("upgrading.c"), work), free_port()
    server = Subject(work, program)
    with guarded_untrained(how, server, "--metrics", port) as log:
        load_until(server, log, "guarding, with")
        time.sleep(LONGEST_LOOK_S)
        if is_new_build:
            os.rename(program, work / "old")
            shutil.copy(shape("upgrading.c", "-O1"), program)
        with server.client() as old:
            successor = old.query("exec" if way == "exec" else "fork")
            if way == "fork" and is_new_build:
                wait_until_said(log, f"process {successor} goes unguarded")
                assert metric(port, "unguarded_processes") == 1
            elif way == "fork":
                wait_for(lambda: has_agent(successor), "the entry")
            if way != "exec":
                old.send("quit", 0)
        if way == "exec" or (how, way) == ("attach", "fork and quit"):
            wait_until_said(log, f"goes on in process {successor}")
        if is_new_build:
            saved = work / "cache" / "perfguard"
            wait_for(lambda: is_guarded(server, port) and len(list(saved.iterdir())) == 2, "a second profile", 60)
        wait_for(lambda: is_guarded(server, port), "the guards")
        with server.client() as client:
            client.ask("nap", STALL_MS)
        assert wait_for_incident(server.store, "take_nap")["pid"] == successor


@pytest.mark.parametrize("command", ["run", "learn"])
def test_refusal_behind_a_launcher_is_told(work, command):
    script = f"sleep 1; exec {shape('single_loop.c', '-static')} {free_port()}"
    argv = [PERFGUARD, command, "-o", work / "output", "--", "sh", "-c", script]
    with (work / "log").open("w") as log, started(*argv, stderr=log, env=with_cache(work)) as process:
        wait_until_said(work / "log", "listens for clients, but goes unguarded", process)
    assert "is statically linked" in (work / "log").read_text()


def test_attach_to_a_launcher_names_the_server(work):
    with started("bash", "-c", f"{shape('single_loop.c')} {free_port()} & read", stdin=subprocess.PIPE) as launcher:
        with attaching(work, launcher.pid) as process:
            wait_until_said(work / "attach.log", "single_loop, which has no agent", process)


def test_threads_that_serve_unguarded_are_told_of(work):
    ports, metrics = [free_port(), free_port()], free_port()
    server = Subject(work, shape("several_loops.c"), *ports).learn()
    with server.guarded("--metrics", metrics) as client:
        for _ in range(20):
            client.ask_ordinary()
            time.sleep(0.2)
        assert metric(metrics, "unguarded_clients") == 0 and "warning" not in server.log.read_text()
        with connected(ports[1]) as other:
            wait_until_said(server.log, "threads that are not guarded", server.process, other.ask_ordinary)
        assert metric(metrics, "unguarded_clients") == 1


@pytest.mark.parametrize("how", ["run", "attach"])
def test_saved_profile_whose_markers_no_longer_fire_is_learned_again_and_kept(work, how):
    server = Subject(work, shape("two_ways.c"), work / "switch")
    server.is_one_shot = True
    with guarded_untrained(how, server) as log:
        load_until(server, log, "guarding, with")
    (saved,) = (work / "cache" / "perfguard").iterdir()
    old = saved.read_text()
    (work / "switch").touch()
    with guarded_untrained(how, server) as log:
        load_until(server, log, "guarding, with", times=2)
        with server.client() as client:
            client.ask("nap", STALL_MS)
        wait_for_incident(server.store, "take_nap")
    assert log.read_text().count("learning again") == 1
    assert saved.with_suffix(".json.old").read_text() == old != saved.read_text()


def test_two_scripts_of_one_name_have_a_profile_each(work):
    first, second = work / "first", work / "second"
    server = Subject(work, "app.py", launcher=["/usr/bin/python3"])
    script = (SHAPES / "interpreted.py").read_text().replace("int(sys.argv[1])", f"{server.port}")
    for folder in (first, second):
        folder.mkdir()
        (folder / "app.py").write_text(script)

    def recalls(folder):
        with untrained(server, cwd=folder), server.client() as client:
            client.ask_ordinary()
        return "the profile that was saved" in server.log.read_text()

    with untrained(server, cwd=first):
        load_until(server, server.log, "guarding")
    assert recalls(first) and not recalls(second)
    (first / "app.py").write_text(script.replace("nap", "doze"))
    assert not recalls(first)
