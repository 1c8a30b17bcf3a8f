"""Learning from live traffic costs the same however many workers there are, and leaves nothing in them."""

import contextlib
import itertools

import pytest
from harness import let_units_end, started, wait_for
from living import attached, children_of, is_patched, private_code_kib, untrained, wait_until_said
from shapes import Subject, shape

WORKERS = 40
MOST_KIB_A_WORKER = 256


def prefork(work, *habits):
    # Libraries that the build needs anyway, for megabytes of code to trace.
    libraries = ["-Wl,--no-as-needed", "-lsqlite3", "-ldw", "-lzstd", "-lmicrohttpd"]
    return Subject(work, shape("prefork.c", *libraries), WORKERS, *habits)


@contextlib.contextmanager
def connected_to_each(subject):
    """A client for each worker, by its process ID."""
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(subject.client()) for _ in range(WORKERS)]
        yield {client.query("pid"): client for client in clients}


def traced(subject, clients):
    return [pid for pid in clients if is_patched(pid, subject.command[0], "find_kind")]


def learn(subject, log, clients, meanwhile=lambda: None):
    turns = itertools.cycle(clients)

    def load():
        meanwhile()
        for client in itertools.islice(turns, 10):
            client.ask_ordinary()

    wait_until_said(log, "guarding", meanwhile=load)


def check_stalls_are_found(subject, clients, pids):
    for pid in pids:
        clients[pid].ask("nap", 250)
        let_units_end(pid)
    expected = {(pid, "prefork!take_nap") for pid in pids}
    wait_for(lambda: {(stall["pid"], stall["culprit"]) for stall in subject.long_incidents()} >= expected, "the stalls")


@pytest.mark.needs("ptrace")
def test_attach_traces_a_few_guards_all_and_gives_the_pages_back(work):
    subject, counts = prefork(work), []
    with started(*subject.command) as server, connected_to_each(subject) as clients:
        with attached(work, server.pid):
            learn(subject, work / "attach.log", clients.values(), lambda: counts.append(len(traced(subject, clients))))
            assert 0 < max(counts) < WORKERS / 2
            sizes = [private_code_kib(pid, with_stubs=True) for pid in [server.pid, *clients]]
            assert 0 < min(sizes) and max(sizes) < MOST_KIB_A_WORKER
            check_stalls_are_found(subject, clients, list(clients)[::8])
        assert {private_code_kib(pid) for pid in [server.pid, *clients]} == {0}


@pytest.mark.needs("ptrace")
def test_attach_finds_the_one_worker_that_comes_to_have_load(work):
    subject = prefork(work)
    with started(*subject.command) as server, connected_to_each(subject) as clients, attached(work, server.pid):
        assert traced(subject, clients) == []
        busy, idle = list(clients)[-2:]
        learn(subject, work / "attach.log", [clients[busy]])
        check_stalls_are_found(subject, clients, [busy, idle])


@pytest.mark.needs("ptrace")
def test_detaching_in_the_middle_of_tracing_leaves_no_stubs(work):
    subject = prefork(work)
    with started(*subject.command) as server, connected_to_each(subject):
        with attached(work, server.pid):
            assert private_code_kib(server.pid) > 1024
        assert private_code_kib(server.pid, with_stubs=True) == 0


def test_forked_workers_drop_the_traced_code_under_run(work):
    subject = prefork(work)
    with untrained(subject), connected_to_each(subject) as clients:
        assert min(map(private_code_kib, clients)) > 1024
        learn(subject, subject.log, clients.values())
        assert max(map(private_code_kib, clients)) < MOST_KIB_A_WORKER
        check_stalls_are_found(subject, clients, list(clients)[::8])


@pytest.mark.parametrize("habits", [["exec"], ["exec", "threads"]], ids=" ".join)
def test_workers_that_would_each_copy_the_code_keep_to_a_budget_under_run(work, habits):
    subject = prefork(work, *habits)
    with untrained(subject), connected_to_each(subject) as clients:
        assert len(children_of(*children_of(subject.process.pid))) == WORKERS
        left_out = sorted(set(clients) - set(traced(subject, clients)))
        assert sum(private_code_kib(pid, with_stubs=True) for pid in clients) < 100 << 10 and len(left_out) >= 3
        learn(subject, subject.log, clients.values())
        check_stalls_are_found(subject, clients, left_out[:3])
