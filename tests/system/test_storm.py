"""Overruns that are too many, or are not the program's doing."""

import contextlib
import os
import re
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
from capabilities import need
from cgroups import own_cgroup
from harness import compiled, has_frame, incidents, perfguard, wait_for, wait_for_incident
from safety import Client, guarded, sampling_by, state_of, stopped

MIB = 1 << 20


def raise_storm(server, clients, naps, nap_ms=30):
    def nap_often(_):
        with Client(server.port) as client:
            for _ in range(naps):
                client.do("nap", nap_ms)

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(nap_often, range(clients)))
    return clients * naps


def counted(store, column):
    with contextlib.closing(sqlite3.connect(store)) as database:
        return database.execute(f"SELECT sum({column}) FROM runs").fetchone()[0]


def check_all_are_accounted_for(store, overruns):
    """A busy machine can add an overrun on either side of a connection's requests."""
    stored = [incident for incident in incidents(store) if incident["elapsed_ms"] > 29]
    extra = len(stored) + counted(store, "unstored") - overruns
    assert 0 <= extra <= overruns // 100
    return stored


@pytest.mark.parametrize("method", ["perf", "ptrace"])
def test_a_storm_is_rate_limited_and_counted(work, method):
    with guarded(work, prefix=sampling_by(method)) as server:
        overruns = raise_storm(server, 32, 100)
        server.quit()
        assert server.said(" took ") < overruns // 100
    stored = check_all_are_accounted_for(server.store, overruns)
    assert 0 < sum(bool(incident["stack"]) for incident in stored) < overruns // 2
    assert "more overran, too fast to store" in perfguard("report", server.store).stdout


def test_a_storm_hides_no_stall_from_the_store_the_notices_or_the_hook(work):
    heard = work / "heard"
    with guarded(work, "--on-incident", f"cat >>{heard}") as server, ThreadPoolExecutor(1) as pool:
        storm = pool.submit(raise_storm, server, 32, 200)
        wait_for(lambda: server.said("command is skipped"), "the hook's budget to run out")
        time.sleep(2)
        for _ in range(3):
            server.do("spin", 600)
        assert not storm.done()
        wait_for(lambda: sum("!do_spin" in line for line in heard.read_text().splitlines()) == 3, "the hook")
        storm.result()
        server.quit()
        assert server.said("in do_spin") >= 1
    assert sum(has_frame(incident, "do_spin") for incident in incidents(server.store)) == 3


def test_many_threads_cost_the_supervisor_no_descriptors(work):
    with guarded(work) as server, contextlib.ExitStack() as stack:
        clients = [stack.enter_context(Client(server.port)) for _ in range(40)]

        def descriptors_after_load():
            for _ in range(20):
                for client in clients:
                    client.do("nap", 1)
            return len(os.listdir(f"/proc/{server.supervisor}/fd"))

        before = descriptors_after_load()
        assert min(descriptors_after_load() for _ in range(3)) < before + 10


def test_many_hangs_at_once_are_not_all_announced(work):
    with guarded(work) as server:
        raise_storm(server, 40, 1, nap_ms=1500)
        server.quit()
        assert server.said("too fast to announce") == 1 and 10 <= server.said("limit 10 ms") < 50


def test_a_recurring_problem_is_announced_when_new_worse_or_counted(work):
    with guarded(work) as server:
        for _ in range(12):
            server.do("nap", 200)
        server.do("nap", 900)
        server.quit()
        told = [line for line in server.log.read_text().splitlines() if " took " in line and "in do_nap" in line]
        assert server.said("announced again only now and then") == 1
    assert [re.findall(r"\((\d+) times so far", line) for line in told] == [[], ["10"], ["13"]]
    assert sum(has_frame(incident, "do_nap") for incident in incidents(server.store)) == 13


def test_a_storm_that_the_supervisor_slept_through_is_counted(work):
    with guarded(work) as server:
        with stopped(server.supervisor):
            overruns = raise_storm(server, 8, 40)
        server.quit()
    check_all_are_accounted_for(server.store, overruns)


def stop_whenever_awake(pid, is_over):
    while not is_over.is_set():
        if state_of(pid) == "S":
            time.sleep(0.0005)
            continue
        with stopped(pid):
            time.sleep(0.07)


def test_a_storm_is_counted_although_the_watchdog_is_held_up_in_mid_round(work):
    is_over = threading.Event()
    with guarded(work) as server:
        hindrance = threading.Thread(target=stop_whenever_awake, args=(server.supervisor, is_over))
        hindrance.start()
        try:
            overruns = raise_storm(server, 16, 40)
        finally:
            is_over.set()
            hindrance.join()
        server.quit()
    check_all_are_accounted_for(server.store, overruns)


def test_a_storm_against_a_locked_store_is_announced_and_counted(work):
    with guarded(work) as server:
        with contextlib.closing(sqlite3.connect(server.store, isolation_level=None, timeout=30)) as holder:
            holder.execute("BEGIN EXCLUSIVE")
            overruns = raise_storm(server, 32, 50)

            def stall_is_announced():
                nonlocal overruns
                overruns += 1
                server.do("spin", 400)
                return server.said("in do_spin")

            wait_for(stall_is_announced, "a notice after the storm")
        server.quit()
    check_all_are_accounted_for(server.store, overruns)


def test_the_oldest_incidents_make_way_under_the_cap(work):
    with guarded(work) as server:
        server.do("spin", 200)
        server.quit()
    with contextlib.closing(sqlite3.connect(server.store)) as database, database:
        columns = ", ".join(row[1] for row in database.execute("PRAGMA table_info(incidents)") if row[1] != "id")
        while database.execute("PRAGMA page_count").fetchone()[0] * 4096 < MIB - 16384:
            database.execute(f"INSERT INTO incidents ({columns}) SELECT {columns} FROM incidents LIMIT 1")
    old = len(incidents(server.store))
    with guarded(work, "--store-cap", 1) as server:
        raise_storm(server, 4, 40)
        server.quit()
    ids, expired = [incident["id"] for incident in incidents(server.store)], counted(server.store, "expired")
    assert expired > 0 and ids == list(range(expired + 1, ids[-1] + 1))
    assert ids[-1] + counted(server.store, "unstored") >= old + 160
    assert server.store.stat().st_size <= MIB + 32768
    assert "made way under the store's size cap" in perfguard("report", server.store).stdout


@contextlib.contextmanager
def own_freezer(version):
    """Yields a cgroup, the file that freezes it, and the word that thaws it."""
    switch, thawed = ("cgroup.freeze", "0") if version == 2 else ("freezer.state", "THAWED")
    need("cgroup2" if version == 2 else "cgroup1-freezer")
    with own_cgroup(None if version == 2 else "freezer") as group:
        yield group, group / switch, thawed


def cause_of_a_pause(server):
    found = wait_for(lambda: [i for i in incidents(server.store) if i["elapsed_ms"] > 700 and i["finished"]], "the pause")
    return found[0]["cause"]


@pytest.mark.parametrize("method", ["perf", "ptrace"])
def test_sigstop_gives_the_cause_stopped(work, method):
    with guarded(work, prefix=sampling_by(method)) as server:
        server.send("halt", 0)
        wait_for(lambda: state_of(server.pid) == "T", "the program to stop")
        time.sleep(1)
        with stopped(server.pid):
            pass
        assert server.receive() == "0"
        assert cause_of_a_pause(server) == "stopped"
        server.quit()


@pytest.mark.parametrize("with_supervisor", [False, True], ids=["alone", "with-supervisor"])
@pytest.mark.parametrize("version", [1, 2])
def test_a_frozen_cgroup_gives_the_cause_stopped(work, version, with_supervisor):
    with own_freezer(version) as (group, switch, thawed):
        with switch.open("wb", buffering=0) as control, guarded(work, pass_fds=[control.fileno()]) as server:
            for pid in [server.pid, server.supervisor][: 1 + with_supervisor]:
                (group / "cgroup.procs").write_text(str(pid))
            try:
                server.send(f"freeze{version}", control.fileno())
                wait_for(lambda: switch.read_text().strip() != thawed, "the program to freeze itself")
                time.sleep(1)
            finally:
                switch.write_text(thawed)
            assert server.receive() == "0"
            assert cause_of_a_pause(server) == "stopped"
            server.quit()


def test_a_step_of_the_wall_clock_raises_nothing(work):
    link, library = work / "step", compiled("safety/stepped_clock.c", "-shared", "-fPIC")
    with guarded(work, env=os.environ | {"LD_PRELOAD": str(library), "CLOCK_STEP": str(link)}) as server:
        for step in 3600, -86400, 7200:
            server.send("nap", 250)
            time.sleep(0.1)
            link.unlink(missing_ok=True)
            link.symlink_to(str(step))
            assert server.receive() == "250"
            server.load(0.3)
        server.do("spin", 250)
        began = datetime.fromisoformat(wait_for_incident(server.store, "do_spin")["time"].replace("Z", "+00:00"))
        assert abs(began.timestamp() - time.time() - 7200) < 60, "the supervisor's clock did not step"
        server.quit()
    stalls = [i["elapsed_ms"] for i in incidents(server.store) if i["elapsed_ms"] > 200 and i["cause"] != "preempted"]
    assert len(stalls) == 4 and max(i["elapsed_ms"] for i in incidents(server.store)) < 5000
