"""Waiting for work is no incident, and any other time away from the wait is one."""

import contextlib
import time

import pytest
from harness import incidents, started, wait_for
from living import attached, wait_until_said
from shapes import BOTH_STALLS, IDLE_S, SHAPES, STALL_MS, Subject, function_of, idle_and_stall, shape


def test_wait_for_a_client_is_idle_though_training_never_saw_it(work):
    server = Subject(work, shape("detours.c")).learn()
    with server.guarded() as client:
        client.ask("detour", 1)
        idle_and_stall(client)
        time.sleep(IDLE_S)
    assert server.stalls() == BOTH_STALLS


def test_thread_that_has_refused_its_client_is_idle(work):
    def load(_):
        with server.client() as client:
            client.ask_ordinary()

    server = Subject(work, shape("thread_cache.c"))
    server.learn(load)
    with server.guarded() as client:
        with server.client() as refused:
            refused.send("nap", 0)
            assert refused.replies.readline() == b""
        idle_and_stall(client)
    assert server.stalls() == BOTH_STALLS


def test_interpreters_pool_is_idle_but_for_its_waits_for_a_back_end(work):
    def load():
        for _ in range(20):
            client.ask("backend", 0)

    server = Subject(work, SHAPES / "interpreted_pool.py", launcher=["/usr/bin/python3"])
    with started(*server.command) as process, server.client() as client, attached(work, process.pid):
        wait_until_said(work / "attach.log", "guarding", process, load)
        load()
        time.sleep(3 * IDLE_S)
        client.ask("backend", STALL_MS)
        time.sleep(3 * IDLE_S)
        load()
    assert [(i["cause"], i["blocked_in"], i["finished"]) for i in server.long_incidents()] == [("blocked", "recvfrom", True)]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return Subject(tmp_path_factory.mktemp("chores"), shape("chores.c")).learn()


@contextlib.contextmanager
def doing_chores(server, folder):
    server.store = folder / "incidents.db"
    with server.guarded() as client:
        client.ask_ordinary()
        yield client


@pytest.mark.parametrize("kind, function", [("between", "tidy_up"), ("reload", "reload")])
def test_time_outside_the_loops_call_counts_and_is_no_requests_doing(work, trained, kind, function):
    with doing_chores(trained, work) as client:
        client.ask(kind, STALL_MS)
        client.ask("sum", 1)
    (incident,) = [i for i in incidents(trained.store) if i["elapsed_ms"] >= STALL_MS - 1]
    assert (function_of(incident["culprit"]), incident["type"], incident["peer"]) == (function, None, None)


def test_long_job_in_slices_is_a_backlog(work, trained):
    with doing_chores(trained, work) as client:
        client.ask("sliced", 3 * STALL_MS)
        found = wait_for(lambda: [i for i in incidents(trained.store) if i["queued"] and i["finished"]], "a backlog")
    assert "do_slice" in [function_of(backlog["culprit"]) for backlog in found]
