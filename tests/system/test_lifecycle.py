"""Guards follow a program through its life: launchers, daemonising, plug-ins, helpers, reloads and shut-down."""

import os
import signal
from pathlib import Path

import pytest
from harness import Scenario, compiled, incidents, perfguard, supervisor_of, wait_for, wait_for_incident
from shapes import BOTH_STALLS, STALL_MS, Client, Subject, idle_and_stall, shape


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_slow_start_up_and_shut_down_are_not_units(work):
    server = Subject(work, shape("slow_ends.c")).learn()
    server.check_stalls_are_reported_and_idleness_is_not()
    assert server.process.returncode == 0


@pytest.mark.parametrize("is_loaded_in_training", [True, False], ids=["trained", "untrained"])
def test_plugin_is_blamed_each_time_it_is_loaded(work, is_loaded_in_training):
    def load(client):
        client.ask("load", 1)
        client.ask_ordinary(["sum", "square", "plugin"])
        client.ask("unload", 1)

    plugin = compiled("shapes/plugin.c", "-shared", "-fPIC")
    server = Subject(work, shape("plugin_host.c", f"-Wl,--enable-new-dtags,-rpath,{plugin.parent}"))
    server.learn(load if is_loaded_in_training else Client.ask_ordinary)
    assert "at run time" not in server.log.read_text()
    with server.guarded() as client:
        for _ in range(3):
            client.ask("load", 1)
            client.ask("plugin", -STALL_MS)
            client.ask("unload", 1)
    found = server.long_incidents()
    assert [(incident["culprit"], incident["cause"]) for incident in found] == 3 * [("plugin!plugin_stall", "on-cpu")]
    assert [incident["type"] for incident in found] == 3 * ["call_plugin" if is_loaded_in_training else None]


def test_daemon_is_learned_and_guarded_to_its_end(work):
    server = Subject(work, shape("daemon.c")).learn()
    with server.guarded() as client:
        daemon = client.query("pid")
        try:
            assert server.process.wait(30) == 0
            supervisor = supervisor_of(daemon)
            idle_and_stall(client)
            wait_for_incident(server.store, "take_nap")
        finally:
            os.kill(daemon, signal.SIGTERM)
    wait_for(lambda: not is_running(supervisor), "the supervisor to end")
    assert server.stalls() == BOTH_STALLS
    assert {incident["pid"] for incident in server.long_incidents()} == {daemon}


@pytest.mark.needs("root")
def test_server_that_drops_root_stays_guarded(work):
    server = Subject(work, shape("drop_root.c")).learn()
    with server.guarded() as client:
        assert client.query("uid") == 65534
        idle_and_stall(client)
    assert server.stalls() == BOTH_STALLS


def test_new_nginx_worker_is_guarded_after_a_graceful_reload(work):
    nginx = Scenario("nginx", work)
    nginx.train(4)

    def stall_a_worker():
        before = {incident["id"] for incident in incidents(nginx.store)}
        nginx.do("fault", "gzip")
        return wait_for(
            lambda: [i["pid"] for i in incidents(nginx.store) if i["id"] not in before and "libz" in (i["culprit"] or "")],
            "an incident in zlib",
        )[-1]

    with nginx.guarded():
        old_worker = stall_a_worker()
        os.kill(int((nginx.data / "nginx.pid").read_text()), signal.SIGHUP)
        wait_for(lambda: not is_running(old_worker), "the old worker to leave")
        nginx.do("load", 1)
        assert stall_a_worker() != old_worker
    assert [i for i in incidents(nginx.store) if not i["finished"]] == []


def test_helper_program_is_left_unpatched(work):
    def load(client):
        client.ask_ordinary()
        assert client.query("helper") == 0

    counter = compiled("shapes/count_patches.c")
    server = Subject(work, shape("helper_host.c"), counter).learn(load)
    with server.guarded() as client:
        load(client)
        idle_and_stall(client)
    assert server.stalls() == BOTH_STALLS


def test_patch_counter_sees_the_patches_of_a_program_that_is_traced(work):
    counter = compiled("shapes/count_patches.c")
    assert int(perfguard("learn", "-o", work / "profile.json", "--", counter).stdout) > 0


LAUNCHERS = {
    "env": None,
    "cleared environment": 'exec env -i "$@"\n',
    "script with exec": 'date >/dev/null\nexec "$@"\n',
    "script without exec": 'trap \'kill $server; wait\' TERM\n"$@" &\nserver=$!\nwait\n',
    "script that reads lines first": 'seq 50 | while read -r line; do :; done\nexec "$@"\n',
    "script that reads a line, without exec": 'echo a | sh -c "read -r a"\ntrap \'kill $!; wait\' TERM\n"$@" &\nwait\n',
    "script that reads a file first": 'while read -r line; do :; done <"$0"\nexec "$@"\n',
}


@pytest.mark.parametrize("name", LAUNCHERS)
def test_program_is_found_behind_a_launcher(work, name):
    launcher = ["env", "SETTING=1"]
    if LAUNCHERS[name]:
        launcher = [work / "launch"]
        launcher[0].write_text("#!/bin/sh\n" + LAUNCHERS[name])
        launcher[0].chmod(0o755)
    Subject(work, shape("single_loop.c"), launcher=launcher).learn().check_stalls_are_reported_and_idleness_is_not()
