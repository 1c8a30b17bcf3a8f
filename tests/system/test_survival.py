"""Whichever process dies or stops, the others carry on, and the store keeps what was reported."""

import contextlib
import functools
import os
import random
import signal
import sqlite3
import threading
import time
from pathlib import Path

import pytest
from capabilities import need
from harness import PERFGUARD, free_port, has_frame, incidents, started, supervisor_of, wait_for, wait_for_incident
from processes import own_cpu_ns
from safety import Client, guarded, learned, sampling_by, server_program, state_of, stopped, wait_for_end

BUSY_SCRIPT = 'EVAL "local n = 0 for i = 1, 4000000 do n = n + 1 end return n" 0'


def redis_command(port):
    options = ["--bind", "127.0.0.1", "--save", "", "--enable-debug-command", "local"]
    return ["redis-server", "--port", port, *options]


def expect(client, request, reply):
    client.send(request)
    assert client.receive() == reply


def load_redis(client, seconds, with_stalls=False):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        expect(client, "SET counter 0", "+OK")
        for count in range(1, 100):
            expect(client, "INCR counter", f":{count}")
        if with_stalls:
            expect(client, "DEBUG SLEEP 0.03", "+OK")
            expect(client, BUSY_SCRIPT, ":4000000")


@functools.cache
def redis_profile():
    need("redis-server")
    return learned(redis_command, load_redis)


@contextlib.contextmanager
def guarded_redis(work, method):
    port = free_port()
    argv = [*sampling_by(method), PERFGUARD, "run", "-p", redis_profile(), "-o", work / "incidents.db", "--"]
    with (work / "log").open("w") as log, started(*argv, *redis_command(port), cwd=work, stdout=log, stderr=log) as run:
        with Client(port) as client:
            pid = int(Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text())
            yield client, {"run": run.pid, "supervisor": supervisor_of(pid), "program": pid}


def announced(work):
    return (work / "log").read_text().count(" took ")


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("victim, method", [("supervisor", "perf"), ("supervisor", "ptrace"), ("run", "perf")])
def test_redis_serves_on_when_perfguard_is_killed(work, victim, method, seed):
    with guarded_redis(work, method) as (client, pids):
        wait_for(lambda: load_redis(client, 0.01, with_stalls=True) or announced(work), "the first notice")
        moment = random.Random(f"{victim} {method} {seed}").uniform(0, 0.5)
        killer = threading.Timer(moment, os.kill, (pids[victim], signal.SIGKILL))
        killer.start()
        load_redis(client, 0.8, with_stalls=True)
        killer.join()
        wait_for_end(pids[victim])
        load_redis(client, 0.1, with_stalls=True)
        if victim == "run":
            before = announced(work)
            expect(client, "DEBUG SLEEP 1.2", "+OK")
            wait_for(lambda: announced(work) > before, "another notice")
        client.send("SHUTDOWN NOSAVE")
        wait_for_end(pids["program"])
        wait_for_end(pids["supervisor"])
    assert len(incidents(work / "incidents.db")) >= announced(work)
    with contextlib.closing(sqlite3.connect(work / "incidents.db")) as store:
        assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize("victim, method", [("supervisor", "perf"), ("supervisor", "ptrace"), ("run", "perf")])
def test_redis_serves_on_while_perfguard_is_stopped(work, victim, method):
    moments = random.Random(f"{victim} {method}")
    with guarded_redis(work, method) as (client, pids):
        for _ in range(6):
            client.send(BUSY_SCRIPT)
            time.sleep(moments.uniform(0.01, 0.04))
            with stopped(pids[victim]):
                assert client.receive() == ":4000000"
                load_redis(client, 0.05)
        with stopped(pids[victim]):
            expect(client, "DEBUG SLEEP 0.6", "+OK")
            load_redis(client, 0.05)
        missed = wait_for(lambda: [i for i in incidents(work / "incidents.db") if i["elapsed_ms"] >= 599], "the stall")
        assert missed[0]["cause"] not in ("stopped", "preempted")


def test_a_killed_program_keeps_its_incident(work):
    with guarded(work) as server:
        before_ns = own_cpu_ns(server.pid)
        server.send("spin", 20000)
        wait_for(lambda: own_cpu_ns(server.pid) - before_ns > 200e6, "the stall to be under way")
        os.kill(server.pid, signal.SIGKILL)
        assert server.run.wait(30) == -signal.SIGKILL
        kept = [incident for incident in incidents(server.store) if has_frame(incident, "do_spin")]
        assert [incident["finished"] for incident in kept] == [False]


@pytest.mark.parametrize("method", ["perf", "ptrace"])
def test_a_crash_keeps_its_incident_and_its_status(work, method):
    with guarded(work, prefix=["prlimit", "--core=0", *sampling_by(method)]) as server:
        server.send("crash", 250)
        assert server.run.wait(30) == -signal.SIGILL
        kept = [incident for incident in incidents(server.store) if has_frame(incident, "do_crash")]
        assert [incident["finished"] for incident in kept] == [False]


@pytest.mark.needs("core-files")
def test_a_crash_leaves_the_core_of_the_program_alone(work):
    dumping, port = ["prlimit", "--core=unlimited"], free_port()
    (work / "bare").mkdir()
    with started(*dumping, server_program(), port, cwd=work / "bare") as bare, Client(port) as client:
        client.send("crash", 200)
        bare.wait(30)
    with guarded(work, prefix=dumping) as server:
        libc = next(Path(word) for word in Path(f"/proc/{server.pid}/maps").read_text().split() if "/libc.so" in word)
        server.send("crash", 200)
        assert server.run.wait(30) == bare.returncode
    (core,), (bare_core,) = work.glob("core*"), work.glob("bare/core*")
    assert f"{server_program()} {server.port}".encode()[:79] in core.read_bytes()[:65536]
    assert b"CORE" in core.read_bytes()[:65536] and b"perfguard run" not in core.read_bytes()[:65536]
    # Code that has been patched is dumped too, which is mostly the C library's. The shared memory is not.
    assert 0 <= core.stat().st_size - bare_core.stat().st_size < libc.stat().st_size + (1 << 19)


def test_a_program_whose_first_thread_has_ended_stays_guarded(work):
    with guarded(work) as server:
        assert server.ask("behead") == 0
        wait_for(lambda: state_of(server.pid) == "Z", "the first thread to end")
        server.do("spin", 200)
        wait_for_incident(server.store, "do_spin")


@pytest.mark.parametrize("method", ["perf", "ptrace"])
def test_noise_in_the_slots_harms_nobody(work, method):
    with guarded(work, prefix=sampling_by(method)) as server:
        for seed in range(12):
            server.do("scribble", seed)
            server.load(0.1)
        assert state_of(server.supervisor) not in (None, "Z")
        server.send("quit", 7)
        assert server.run.wait(30) == 7
        wait_for_end(server.supervisor)
    assert not (work / "incidents.db-wal").exists(), "the supervisor did not close the store"
    assert incidents(server.store)
