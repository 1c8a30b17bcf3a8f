"""What a guarded program or its launcher starts runs as it would alone, and nothing waits for the supervisor."""

import contextlib
import functools
import os
import re
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import PERFGUARD, SCRATCH, compiled, perfguard, supervisor_of, wait_for, wait_for_incident
from living import children_of, untrained, wait_until_said, with_cache
from safety import stopped
from shapes import BOTH_STALLS, Subject, idle_and_stall, shape

LAUNCHER = "safety/launcher.c"


@functools.cache
def profile():
    return Subject(Path(tempfile.mkdtemp(dir=SCRATCH)), shape("habits.c")).learn().profile


def server(work, launcher=()):
    subject = Subject(work, shape("habits.c"), launcher=launcher)
    subject.profile = profile()
    return subject


@pytest.mark.parametrize("preload", [{}, {"LD_PRELOAD": "libz.so.1"}], ids=["plain", "own-preload"])
@pytest.mark.parametrize("has_profile", [False, True], ids=["learning", "guarding"])
def test_launcher_and_its_helpers_see_the_environment_that_they_were_given(work, has_profile, preload):
    builds = [], ["-static"], ["-fsanitize=address"], ["-fsanitize=thread", "-static-libtsan"]
    helpers = [compiled(LAUNCHER, *flags) for flags in builds]
    script = "; ".join([*map(str, helpers), "tr -s '\\0' '\\n' </proc/$$/environ", "grep -c libz /proc/self/maps"])
    environment = with_cache(work) | preload | {"ASAN_OPTIONS": f"detect_leaks=0:verify_asan_link_order={int(not preload)}"}
    alone = subprocess.run(["sh", "-c", script], env=environment, capture_output=True, text=True, check=False)
    options = ["-p", profile()] if has_profile else []
    done = perfguard("run", "-q", *options, "-o", work / "incidents.db", "--", "sh", "-c", script, env=environment)
    assert (done.returncode, done.stdout) == (alone.returncode, alone.stdout), done.stderr
    assert alone.stdout.count("ASAN_OPTIONS") == 5 and "unguarded" not in done.stderr


def test_helper_of_a_server_gets_no_agent(work, monkeypatch):
    monkeypatch.setenv("HELPER", "grep -q perfguard-agent /proc/$$/maps /proc/self/maps")
    subject = server(work)
    with subject.guarded() as client:
        idle_and_stall(client)
        assert client.query("helper") == 1
    assert subject.stalls() == BOTH_STALLS


def test_static_launcher_still_leads_to_the_program(work):
    subject = server(work, ["env", compiled(LAUNCHER, "-static")])
    with subject.guarded() as client:
        idle_and_stall(client)
        assert b"PERFGUARD" not in Path(f"/proc/{children_of(subject.process.pid)[0]}/environ").read_bytes()
    assert subject.stalls() == BOTH_STALLS


@pytest.mark.parametrize("phase", ["waiting for load", "guarding"])
def test_stopped_supervisor_holds_up_no_child(work, monkeypatch, phase):
    monkeypatch.setenv("HELPER", f"/bin/true && exec timeout 0.1 {shape('habits.c')} 0")
    script = '"$@" & while read -r line; do $line; echo; done'
    subject = Subject(work, shape("habits.c"), launcher=["sh", "-c", script, "sh"])
    with untrained(subject, stdin=subprocess.PIPE, stdout=subprocess.PIPE), subject.client() as client:
        wait_until_said(subject.log, phase, subject.process, client.ask_ordinary if phase == "guarding" else lambda: None)
        with stopped(supervisor_of(*children_of(*children_of(subject.process.pid)))):
            subject.process.stdin.write(3 * b"/bin/true\n")
            subject.process.stdin.flush()
            os.set_blocking(subject.process.stdout.fileno(), False)
            done = []
            wait_for(lambda: done.extend(subject.process.stdout.read() or b"") or len(done) == 3, "the launcher", timeout=10)
            assert client.query("helper") == 124


def test_peers_that_connect_and_say_nothing_do_not_hold_up_the_watchdog(work):
    subject = server(work)
    with subject.guarded() as client, contextlib.ExitStack() as peers:
        client.ask_ordinary()
        supervisor = supervisor_of(*children_of(subject.process.pid))
        address = re.search(rf"@(perfguard-{supervisor}-\w+)$", Path("/proc/net/unix").read_text(), re.M)[1]
        for _ in range(40):
            peers.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)).connect("\0" + address)
        client.ask("nap", 300)
        assert wait_for_incident(subject.store, "take_nap")["cause"] == "blocked"


@pytest.mark.quick
def test_agent_asks_for_nothing_that_any_glibc_lacks():
    """Helpers get it whatever their glibc, and the loader would kill one for a version that it does not have."""
    agent = PERFGUARD.with_name("libperfguard-agent.so")
    table = subprocess.run(["readelf", "-Wdr", "--version-info", agent], capture_output=True, text=True, check=True).stdout
    versions = {tuple(map(int, version.split("."))) for version in re.findall(r"GLIBC_([\d.]+)", table)}
    assert versions and max(versions) <= (2, 3, 2)
    assert set(re.findall(r"NEEDED.*\[(.*)\]", table)) <= {"libc.so.6", "ld-linux-x86-64.so.2"}
