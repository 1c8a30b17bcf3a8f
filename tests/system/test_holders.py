"""Who held a unit up, and what else an incident tells of: its children, its files and its nameless code."""

import contextlib
import fcntl
import os
import socket
import threading
import time

import pytest
from capabilities import need
from harness import free_port, has_frame, perfguard, wait_for_incident
from reports import Stall, make_store, table
from safety import confined
from shapes import STALL_MS, Subject, function_of, shape

HOLD_MS = 1500


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("holders")
    (folder / "data").write_bytes(bytes(1 << 20))
    return Subject(folder, shape("locks.c", "-s"), folder / "data", "no back end").learn()


@pytest.fixture
def server(trained, work):
    trained.store = work / "incidents.db"
    return trained


def report(server, *options):
    return perfguard("report", *options, server.store).stdout


def contend(server, first, *others, options=()):
    """The first request holds on while the others come, and an unrelated one ends just as they do."""
    with server.guarded(*options) as holder, contextlib.ExitStack() as stack:
        bystander, *waiters = (stack.enter_context(server.client()) for _ in range(1 + len(others)))
        bystander.send("spin", HOLD_MS)
        holder.send(first, HOLD_MS)
        wait_for_incident(server.store, "hold", finished=False)
        for waiter, kind in zip(waiters, others):
            waiter.send(kind, 0)
            time.sleep(0.1)
        assert [waiter.receive(kind) for waiter, kind in zip(waiters, others)] == [0] * len(others)
        assert holder.receive(first) == bystander.receive("spin") == HOLD_MS
    at_fault, *waiters = [incident for incident in server.long_incidents() if not has_frame(incident, "burn_cpu")]
    return at_fault | {"client": holder.address}, waiters


@pytest.mark.parametrize(
    "first, second, evidence",
    [
        ("inner", "inner", "it owns the mutex"),
        ("robust", "robust", "it owns the mutex"),
        ("write", "read", "it holds the write lock"),
        ("write", "write", "it holds the write lock"),
    ],
)
def test_owner_of_a_lock_is_named_with_its_stack_and_client(server, first, second, evidence):
    at_fault, (waiter,) = contend(server, first, second)
    holder = waiter["holder"]
    assert (holder["pid"], holder["tid"], holder["evidence"]) == (at_fault["pid"], at_fault["tid"], evidence)
    assert (holder["program"], holder["thread"], holder["peer"]) == ("locks", "connection", at_fault["client"])
    assert has_frame(holder, "take_nap")
    assert (waiter["waits_for"], at_fault["waits_for"], at_fault["holder"]) == (at_fault["id"], None, None)
    who = f"thread {holder['tid']} (connection)"
    assert f"held up by {who}" in server.log.read_text() and who in [row["holder"] for row in table(server.store)]
    assert f"{who}, serving {holder['peer']}: {evidence}" in report(server, "-i", waiter["id"], "--unredacted")
    assert f"{who}: {evidence}" in report(server, "-i", waiter["id"])


def test_chain_is_followed_to_its_end_and_no_peers_covers_the_holders_client(server):
    at_fault, (middle, last) = contend(server, "inner", "both", "both", options=["--no-peers"])
    assert (last["holder"]["tid"], last["holder"]["peer"], last["waits_for"]) == (at_fault["tid"], None, at_fault["id"])
    assert last["holder"]["evidence"] == f"it owns the mutex that thread {middle['tid']} waits for, which owns the mutex"


def test_thread_that_ends_a_wait_is_its_holder(server):
    need("tracepoints")
    at_fault, (waiter,) = contend(server, "semaphore", "semaphore")
    holder = waiter["holder"]
    assert (holder["tid"], holder["evidence"]) == (at_fault["tid"], "it ended the wait")
    assert has_frame(holder, "sem_post") and has_frame(holder, "use_semaphore"), holder


def test_without_evidence_nobody_is_blamed_and_root_is_suggested(server, monkeypatch):
    monkeypatch.setattr(server, "prefix", confined("refuse=perf_event_open"))
    _, (waiter,) = contend(server, "semaphore", "semaphore")
    assert (waiter["holder"], waiter["waits_for"]) == (None, None)
    assert "only root" in waiter["no_holder"] and "holder:  unknown: only root" in report(server)


@pytest.mark.parametrize("kind, evidence", [("flock", "it holds the flock"), ("lockf", "it holds the fcntl lock")])
def test_process_that_has_locked_a_file_is_named(server, kind, evidence):
    with server.guarded() as client:
        with open(server.command[2], "r+b") as file:
            getattr(fcntl, kind)(file, fcntl.LOCK_EX)
            client.send(kind, 0)
            waiter = wait_for_incident(server.store, "serve_request", finished=False)
        assert client.receive(kind) == 0
    assert (waiter["holder"]["pid"], waiter["holder"]["evidence"]) == (os.getpid(), evidence)
    assert waiter["blocked_on"] == str(server.command[2])


@contextlib.contextmanager
def back_end(server, address):
    def serve():
        with listener.accept()[0] as connection:
            time.sleep(int(connection.recv(100)) / 1000)

    is_local = isinstance(address, str)
    server.command[-1] = address if is_local else address[1]
    with socket.create_server(address, family=socket.AF_UNIX if is_local else socket.AF_INET) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"unix:{address}" if is_local else "%s:%d" % address


@pytest.mark.parametrize("family", ["tcp", "unix"])
def test_back_end_is_known_by_its_address_and_its_process(server, work, family):
    if family == "unix":
        need("unix-diag")
    with back_end(server, ("127.0.0.1", free_port()) if family == "tcp" else str(work / "app.sock")) as name:
        with server.guarded() as client:
            client.ask("backend", STALL_MS)
    (incident,) = server.long_incidents()
    assert (incident["blocked_in"], incident["blocked_on"]) == ("poll", name)
    assert incident["holder"]["pid"] == os.getpid() and "has the other end of the socket" in incident["holder"]["evidence"]


def test_no_peers_leaves_a_back_end_nameless(server):
    with back_end(server, ("127.0.0.1", free_port())), server.guarded("--no-peers") as client:
        client.ask("backend", STALL_MS)
    assert [incident["blocked_on"] for incident in server.long_incidents()] == ["a socket"]


def test_children_that_ran_are_listed_and_earlier_ones_are_not(server):
    need("proc-children")
    with server.guarded() as client:
        client.ask("command", STALL_MS)
        client.ask("nap", STALL_MS)
    command, nap = server.long_incidents()
    assert ([child["program"] for child in command["children"]], nap["children"]) == (["sh", "sleep"], [])
    assert command["holder"]["pid"] in [child["pid"] for child in command["children"]]
    assert f"sleep ({command['children'][1]['pid']})" in report(server)


def test_file_that_a_computing_unit_reads_is_listed_but_not_for_strangers(server):
    need("root", "perf-events")
    with server.guarded() as client:
        client.ask("file", 3 * STALL_MS)
    (incident,), path = server.long_incidents(), str(server.command[2])
    assert incident["files"] == [path]
    assert path in report(server) and path not in report(server, "-i", incident["id"])


def test_nameless_culprit_has_its_strings_for_hints(server):
    with server.guarded() as client:
        client.ask("zone", 3 * STALL_MS)
    (incident,) = server.long_incidents()
    assert function_of(incident["culprit"]).startswith("0x")
    assert incident["hints"] == [{"frame": incident["culprit"], "strings": ["cannot parse the zone file"]}]
    assert 'hint: it refers to "cannot parse the zone file"' in report(server)


def test_run_of_nameless_frames_is_folded_unless_one_incident_is_asked_for(work):
    frames = [[i - 1, 0, 0x1000 * (i + 1), 0x1000 * (i + 1), None, 0, 0] for i in range(7)]
    frames[0][4], frames[6][5] = "main", 10**8
    store = make_store(work / "a.db", [Stall(more={"frames": frames, "leaf": 6, "culprit": 6})])
    brief, whole = perfguard("report", store).stdout, perfguard("report", "-i", 1, store).stdout
    assert "> server!0x7000\n            (5 frames of server that have no names)\n    100%    server!main" in brief
    assert whole.count("server!0x") >= 6 and "no names" not in whole
