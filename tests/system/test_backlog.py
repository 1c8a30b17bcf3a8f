"""A loop that stays away from its wait, with no single unit to blame."""

import contextlib
import json

import pytest
from harness import incidents, perfguard
from shapes import STALL_MS, Subject, function_of, shape

CLIENTS, EACH_MS, FLOOR_MS = 8, 90, 170


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return Subject(tmp_path_factory.mktemp("backlog"), shape("single_loop.c")).learn(options=["--floor", FLOOR_MS])


@pytest.fixture
def server(trained, work):
    trained.store = work / "incidents.db"
    return trained


def queue_up(server, first_ms, each_ms):
    """While one request holds the loop, the others gather, and are then served with no wait between."""
    with server.guarded() as first, contextlib.ExitStack() as stack:
        others = [stack.enter_context(server.client()) for _ in range(CLIENTS)]
        for client in others:
            client.ask_ordinary()
        first.send("nap", first_ms)
        for client in others:
            client.send("sum", -each_ms)
        assert [client.receive("sum") for client in others] == [each_ms] * CLIENTS
        assert first.receive("nap") == first_ms
    return incidents(server.store)


def test_many_healthy_units_in_a_row_are_one_incident(server):
    (backlog,) = [incident for incident in queue_up(server, EACH_MS, EACH_MS) if incident["queued"]]
    assert backlog["type"] is None and backlog["finished"]
    assert backlog["elapsed_ms"] > backlog["threshold_ms"] >= 3 * FLOOR_MS
    worst = backlog["queued"][0]
    assert worst["type"] == "handle_sum" and CLIENTS - 2 <= worst["count"] <= CLIENTS
    assert worst["count"] * (EACH_MS - 1) <= worst["total_ms"] <= backlog["elapsed_ms"]
    assert function_of(backlog["culprit"]) == "burn_cpu"
    assert f" ({worst['count']} handle_sum in " in perfguard("report", server.store).stdout


def test_one_slow_unit_is_not_also_a_backlog(server):
    (incident,) = [incident for incident in queue_up(server, 2 * STALL_MS, 1) if incident["cause"] != "preempted"]
    assert (function_of(incident["culprit"]), incident["queued"]) == ("take_nap", None)


def test_thread_that_serves_one_client_has_no_backlogs(work):
    server = Subject(work, shape("thread_per_connection.c")).learn()
    assert not any(loop.get("longest_backlog_ms") for loop in json.loads(server.profile.read_text())["loops"])


def test_stall_in_training_does_not_become_a_normal_backlog(work):
    server = Subject(work, shape("single_loop.c"))

    def load(client):
        client.ask_ordinary()
        if "now timing" in server.log.read_text() and not stalls:
            for _ in range(10):
                client.ask_ordinary()
            stalls.append(client.ask("sum", -2 * STALL_MS))

    stalls = []
    (loop,) = json.loads(server.learn(load).profile.read_text())["loops"]
    assert stalls and 0 < loop["longest_backlog_ms"] < STALL_MS
