"""What an incident says about its cause, and what a profile says about its thresholds."""

import itertools
import os
import re
import time
from pathlib import Path

import pytest
from capabilities import has
from harness import perfguard, wait_for_incident
from shapes import STALL_MS, Subject, function_of, shape


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diagnosis")
    os.mkfifo(folder / "fifo")
    return Subject(folder, shape("causes.c"), folder / "fifo").learn()


@pytest.fixture
def server(trained, work):
    trained.store = work / "incidents.db"
    return trained


def incident_of(server, kind, number, *options):
    with server.guarded(*options) as client:
        client.ask_ordinary()
        client.ask(kind, number)
    (incident,) = server.long_incidents()
    return incident


def text_report(server):
    done = perfguard("report", server.store)
    assert done.returncode == 0, done.stderr
    return done.stdout


def branch_ms(incident, function):
    return sum(node["total_ms"] for node in incident["call_tree"] if function_of(node["frame"]) == function)


def test_long_stall_is_sampled_through_both_its_phases(server):
    incident = incident_of(server, "phases", 3000)
    assert (function_of(incident["culprit"]), incident["cause"]) == ("take_nap", "blocked")
    assert branch_ms(incident, "burn_cpu") == pytest.approx(incident["running_ms"], rel=0.2)
    assert branch_ms(incident, "take_nap") == pytest.approx(2000, abs=300)
    assert incident["blocked_ms"] == pytest.approx(2000, abs=300)
    assert incident["running_ms"] + incident["cpu_wait_ms"] == pytest.approx(1000, abs=300)
    parts = ["running_ms", "blocked_ms", "paging_ms", "cpu_wait_ms", "stopped_ms"]
    assert sum(incident[part] for part in parts) == pytest.approx(incident["elapsed_ms"], abs=1)
    assert 10 < sum(node["samples"] for node in incident["call_tree"]) < 1000
    assert re.search(r"also: +\d+% in burn_cpu < compute_then_nap", text_report(server))


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_blocked_function_with_a_big_probed_frame_keeps_its_callers(work, compiler):
    program = shape("causes.c", "-fno-omit-frame-pointer", "-fstack-clash-protection", compiler=compiler)
    stack = incident_of(Subject(work, program, work / "unused").learn(), "big", STALL_MS)["stack"]
    assert {"nap_in_big_frame", "answer", "serve_connection"} <= set(map(function_of, stack))


def test_call_tree_adds_up(server):
    tree = incident_of(server, "phases", 2 * STALL_MS)["call_tree"]
    for index, node in enumerate(tree):
        beneath = sum(child["total_ms"] for child in tree if child["parent"] == index)
        assert node["total_ms"] == pytest.approx(node["self_ms"] + beneath, abs=0.01)
    callers = {function_of(tree[node["parent"]]["frame"]) for node in tree if function_of(node["frame"]) == "take_nap"}
    assert callers == {"compute_then_nap"}


def test_blocked_incident_names_its_call_its_file_and_its_place_in_the_kernel(server):
    fifo = server.command[-1]
    with server.guarded() as client:
        client.ask_ordinary()
        client.send("fifo", 1)
        hung = wait_for_incident(server.store, "read_fifo", finished=False)
        task = Path(f"/proc/{hung['pid']}/task/{hung['tid']}")
        channel = (task / "wchan").read_text()
        try:
            kernel_stack = re.findall(r"\] ([^+\s]+)", (task / "stack").read_text())
        except (PermissionError, FileNotFoundError):
            kernel_stack = None
        time.sleep(STALL_MS / 1000)
        fifo.write_text("x")
        assert client.receive("fifo") == 1
    (incident,) = server.long_incidents()
    assert (function_of(incident["culprit"]), incident["cause"]) == ("read_fifo", "blocked")
    assert (incident["blocked_in"], incident["blocked_on"]) == ("read", str(fifo))
    assert incident["wait_channel"] == (None if channel == "0" else channel)
    assert incident["kernel_stack"] == (kernel_stack or None)
    assert f"wait:    read on {fifo}" in text_report(server)


def test_paging_is_a_cause(server):
    incident = incident_of(server, "touch", 2 * STALL_MS)
    assert (function_of(incident["culprit"]), incident["cause"]) == ("touch_fresh_pages", "paging")
    assert incident["paging_ms"] > incident["running_ms"]


def test_incident_counts_what_its_thread_did(server):
    incident = incident_of(server, "touch", 2 * STALL_MS)
    events = incident["counters"]["events"]
    assert events["page-faults"]["count"] > 1000 and events["page-faults"]["source"] == "software"
    assert events["major-faults"]["count"] < 100 and "context-switches" in events
    assert re.search(r"counts: +in \d+ ms, [\d,]+ page-faults", text_report(server))
    if not has("counters"):
        assert "instructions" not in events
        assert (incident["counters"]["ipc"], incident["work"]) == (None, None)


def test_sleeping_unit_has_few_faults(server):
    assert incident_of(server, "nap", STALL_MS)["counters"]["events"]["page-faults"]["count"] < 10


def test_incident_names_its_thread_and_its_peer(server):
    with server.guarded() as bystander, server.client() as client:
        bystander.ask_ordinary()
        client.ask("spin", STALL_MS)
    (incident,) = server.long_incidents()
    assert (incident["thread"], incident["peer"]) == ("connection", client.address)
    assert f"(connection), for {client.address}" in text_report(server)


def test_no_peers_keeps_the_address_out_of_the_store(server):
    assert incident_of(server, "spin", STALL_MS, "--no-peers")["peer"] is None
    assert all(b"127.0.0.1" not in file.read_bytes() for file in server.store.parent.iterdir())


def test_blocked_incident_shows_the_background_thread_that_holds_the_lock(server):
    with server.guarded() as client:
        client.ask_ordinary()
        client.ask("compact", 2 * STALL_MS)
        client.ask("table", 0)
    (incident,) = server.long_incidents()
    assert (function_of(incident["culprit"]), incident["blocked_in"]) == ("use_table", "futex")
    (holder,) = incident["other_threads"]
    assert holder["thread"] == "compactor" and "causes!compact_table" in holder["stack"]
    assert re.search(r"holder:  thread \d+ \(compactor\): it owns the mutex\n.*compact_table", text_report(server))


def test_waiters_are_reported_under_the_unit_at_fault(server):
    with server.guarded() as holder, server.client() as first, server.client() as second:
        holder.ask_ordinary()
        holder.send("table", 1500)
        wait_for_incident(server.store, "burn_cpu", finished=False)
        first.send("table", 0)
        second.send("table", 0)
        assert [client.receive("table") for client in (holder, first, second)] == [1500, 0, 0]
    at_fault, *waiters = server.long_incidents()
    assert (function_of(at_fault["culprit"]), at_fault["waits_for"]) == ("burn_cpu", None)
    assert [waiter["waits_for"] for waiter in waiters] == 2 * [at_fault["id"]]
    first_group = text_report(server).split("\n\n")[1]
    assert first_group.startswith("1. On CPU in burn_cpu")
    under_it = first_group.partition("waiting for it, blocked on futex in use_table:")[2]
    assert all(f"incident {waiter['id']}:" in under_it for waiter in waiters)


def test_stall_in_calls_that_training_never_saw_is_a_new_path(server):
    incident = incident_of(server, "sum", -STALL_MS)
    assert (incident["type"], incident["new_path"]) == ("handle_sum", True)
    assert "never seen in training for this type" in text_report(server)


def test_stall_in_the_usual_calls_is_compared_with_their_usual_time(server):
    incident = incident_of(server, "sum", 10**9)
    assert (incident["type"], function_of(incident["culprit"]), incident["new_path"]) == ("handle_sum", "add_up", False)
    assert 0 < incident["usual_ms"] < incident["threshold_ms"]
    assert re.search(r"handle_sum took .* \(usually .*, limit .*\)", text_report(server))


@pytest.mark.parametrize("kinds", [["sum", "square"], ["sum"]], ids=["two kinds", "one kind"])
@pytest.mark.parametrize("source", ["single_loop.c", "thread_per_connection.c"])
def test_unit_of_a_new_kind_is_untyped(work, source, kinds):
    server = Subject(work, shape(source)).learn(lambda client: client.ask_ordinary(kinds))
    incident = incident_of(server, "spin", STALL_MS)
    assert (incident["type"], incident["usual_ms"], incident["new_path"]) == (None, None, True)
    assert "a unit of a new kind" in text_report(server)


def test_show_says_which_thresholds_rest_on_few_or_varied_samples(work):
    naps_ms = itertools.cycle([0] * 9 + [30])

    def load(client):
        client.ask_ordinary()
        client.ask("spin", 1)
        for _ in range(20):
            client.ask("nap", next(naps_ms))

    server = Subject(work, shape("single_loop.c")).learn(load)
    shown = perfguard("show", server.profile).stdout
    assert re.search(r"^  take_nap .* varies widely$", shown, re.MULTILINE), shown
    assert re.search(r"^  burn_cpu .* few samples$", shown, re.MULTILINE), shown
    assert re.search(r"elected the right type for 100.0% of [\d,]+ held-out units", shown), shown
