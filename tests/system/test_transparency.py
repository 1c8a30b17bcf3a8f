"""The program cannot tell that it is guarded or inspected."""

import json
import os
import subprocess

import pytest
from harness import PERFGUARD, free_port, incidents, started, wait_for, wait_for_incident
from safety import Client, guarded, run_words, sampling_by, server_profile, server_program, wait_for_end

TURN, LEFT, RIGHT = 1, 2, 4


def test_registers_cross_trace_stubs(work):
    port = free_port()
    with started(PERFGUARD, "learn", "-q", "--trace", 60, "-o", work / "profile.json", "--", server_program(), port):
        with Client(port) as client:
            client.load(0.3)
            assert client.ask("patched") == TURN | LEFT | RIGHT
            assert client.ask("spoiled") == 0


@pytest.mark.parametrize("method", ["perf", "ptrace"])
def test_nothing_is_disturbed_while_stalls_are_inspected(work, method):
    assert "probe_turn" in json.dumps(json.loads(server_profile().read_text())["loops"])
    with guarded(work, prefix=sampling_by(method)) as server:
        assert server.ask("patched") == TURN | LEFT | RIGHT
        for _ in range(10):
            server.load()
            assert server.ask("audit", 300) == 0
        assert server.ask("spoiled") == 0
        server.quit()
    nodes = [node for incident in incidents(server.store) for node in incident["call_tree"]]
    assert any(node["frame"].endswith("!do_probe") for node in nodes), "no sample was taken while it ran"
    assert any(node["frame"].endswith("!epoll_wait") for node in nodes), "no sample was taken while it waited"


def test_the_program_inherits_what_it_would_have(work):
    def facts(pid):
        with open(f"/proc/{pid}/status") as status, open(f"/proc/{pid}/limits") as limits:
            keys = ("SigBlk", "SigIgn", "SigCgt", "Threads", "Umask", "TracerPid")
            return [line for line in status if line.startswith(keys)], limits.read(), os.listdir(f"/proc/{pid}/fd")

    prefix, port = ["prlimit", "--nofile=100:", "env", "--block-signal=USR2", "--ignore-signal=CHLD,HUP"], free_port()
    with started(*prefix, server_program(), port), Client(port) as bare, guarded(work, prefix=prefix) as server:
        pid = bare.ask("pid")
        server.do("spin", 200)
        assert facts(server.pid) == facts(pid)


def test_a_pipe_that_the_program_closes_is_closed(work):
    reading, writing = os.pipe()
    with guarded(work, pass_fds=[writing], stdout=subprocess.PIPE) as server, open(reading, "rb") as inherited:
        os.close(writing)
        assert server.ask("close") == 0
        for pipe in inherited, server.run.stdout:
            os.set_blocking(pipe.fileno(), False)
            wait_for(lambda: pipe.read() == b"", "the end of the pipe")


@pytest.mark.parametrize("options", [[], ["--exec"]], ids=["parent", "exec"])
def test_a_daemon_lets_go_of_its_output_and_stays_guarded(work, options):
    port, store = free_port(), work / "incidents.db"
    with started(*run_words(store, port, *options), "daemon", stderr=subprocess.PIPE) as run, Client(port) as client:
        pid = client.ask("pid")
        try:
            run.communicate(timeout=30)
            assert run.returncode == 0
            client.do("spin", 200)
            wait_for_incident(store, "do_spin")
        finally:
            client.send("quit", 0)
            wait_for_end(pid)
