"""Servers in other languages, from learning to the report. Each runtime's reader has tests of its own."""

import contextlib
import json
import socket
import subprocess
import time
from pathlib import Path

import pytest
from harness import PERFGUARD, free_port, incidents, let_units_end, perfguard, started, wait_for, wait_for_incident
from living import attached, wait_until_said
from runtimes import PROGRAMS, fastcgi_request

pytestmark = pytest.mark.needs("ptrace", "perf-events")

PYTHON = "/usr/bin/python3"


def connection_to(port):
    def attempt():
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", port), timeout=30)

    return wait_for(attempt, "the server to listen")


def asking(port, path):
    connection = connection_to(port)
    connection.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
    return connection


def get(port, path):
    with asking(port, path) as connection:
        assert connection.recv(1000).startswith(b"HTTP/1.1 200")


@contextlib.contextmanager
def guarded(work, command, load, *options):
    """Attached with no profile. The command gets the port last, and so does the load."""
    port = free_port()
    with started(*command, port) as server:
        load(port)
        with attached(work, server.pid, *options) as guard:
            wait_until_said(work / "attach.log", "guarding", guard, lambda: load(port))
            yield port


def quick_load(port):
    for _ in range(20):
        get(port, "/user/0")


def mixed_load(port):
    quick_load(port)
    get(port, "/statement/150")


def stalls(store):
    """Those that a busy machine does not explain."""
    return [i for i in incidents(store) if i["elapsed_ms"] >= 140 and i["cause"] in ("blocked", "on-cpu")]


@pytest.mark.parametrize("style", ["threads", "asyncio", "pool"])
def test_a_slow_route_is_normal_while_less_on_a_quick_one_is_news(work, style):
    store = work / "incidents.db"
    with guarded(work, [PYTHON, PROGRAMS / "kinds.py", style], mixed_load) as port, contextlib.ExitStack() as stack:
        if style == "asyncio":  # With two requests unanswered, only the reply tells which a turn was for.
            stack.enter_context(asking(port, "/poll/0"))
        for _ in range(3):
            get(port, "/statement/250")
        get(port, "/user/150")
        wait_for(lambda: stalls(store), "an incident")
    (stall,) = stalls(store)
    assert (stall["request"], stall["culprit"], stall["threshold_ms"] < 150) == ("GET", "kinds.py!ask_back_end", True)
    assert stall["type"] == f"GET:kind-{stall['kind'][:6]}" and stall["usual_ms"] < 50
    assert stall["source"][stall["stack"].index(stall["culprit"])][0]["line"] == 17
    assert "poll in ask_back_end (kinds.py:17), in _socket.socket.recv" in (work / "attach.log").read_text()
    (profile,) = (work / "cache/perfguard").glob("*.json")
    assert "statement" not in profile.read_text()
    assert 140 < max(kind["median_ms"] for kind in json.loads(profile.read_text())["unit_kinds"]) < 250


def test_an_accepted_kind_is_normal_and_others_are_still_judged(work):
    store, refined, command = work / "incidents.db", work / "refined.json", [PYTHON, PROGRAMS / "kinds.py", "threads"]
    with guarded(work, command, quick_load) as port:
        get(port, "/export/300")
        (rare,) = wait_for(lambda: [i for i in stalls(store) if i["finished"]], "an incident")
    assert rare["type"] is None
    (profile,) = (work / "cache/perfguard").glob("*.json")
    done = perfguard("refine", "-p", profile, "-o", refined, "--accept", rare["id"], store)
    assert f"kind {rare['kind']}: threshold 50 ms -> " in done.stdout + done.stderr
    assert rare["kind"] in perfguard("show", refined).stdout

    port, later = free_port(), work / "later.db"
    with started(PERFGUARD, "run", "-p", refined, "-o", later, "--requests=shape", "--", *command, port) as server:
        get(port, "/export/300")
        get(port, "/user/300")
        let_units_end(server.pid)
        wait_for(lambda: stalls(later), "an incident")
    assert [i["request"] for i in stalls(later)] == ["GET /user/?"]


def test_an_interpreter_that_frees_its_heap_as_it_exits_raises_nothing(work):
    server = [PYTHON, PROGRAMS / "kinds.py"]
    with guarded(work, [*server, "threads"], quick_load):
        (profile,) = (work / "cache/perfguard").glob("*.json")
    port, store = free_port(), work / "later.db"
    with started(PERFGUARD, "run", "-p", profile, "-o", store, "--", *server, "once", port) as run:
        get(port, "/user/150")
        assert run.wait(60) == 0
    assert [i["request"] for i in incidents(store) if i["cause"] != "preempted"] == ["GET"]


def test_a_connection_that_is_passed_to_a_worker_is_a_clients(work):
    def get_one_by_one(port, path="/user/0"):
        get(port, path)
        time.sleep(0.01)

    with guarded(work, ["node", PROGRAMS / "cluster.js"], get_one_by_one, "--requests=shape") as port:
        for _ in range(3):
            get_one_by_one(port)
            get_one_by_one(port, "/user/300")
        wait_for(lambda: len([i for i in incidents(work / "incidents.db") if i["elapsed_ms"] > 290]) == 3, "three incidents")
    found = {(i["request"], i["culprit"]) for i in incidents(work / "incidents.db") if i["elapsed_ms"] > 290}
    assert found == {("GET /user/?", "cluster.js!compute")}


def test_loading_a_class_is_warm_up_and_the_same_work_elsewhere_is_not(work):
    with guarded(work, ["java", PROGRAMS / "Lazy.java"], quick_load) as port:
        get(port, "/lazy/0")
        get(port, "/user/300")
        stall = wait_for_incident(work / "incidents.db", "Lazy.compute")
    assert stall["culprit"] == "Lazy.java!Lazy.compute" and "warm-up" in (work / "attach.log").read_text()
    assert not [i for i in incidents(work / "incidents.db") if "Lazy.java!Lazy$Tables.<clinit>" in i["stack"]]


def test_a_fastcgi_request_has_its_path_behind_the_usual_parameters(work):
    def ask(port, path="/user/0"):
        parameters = {"SCRIPT_FILENAME": str(work / "shop.php"), "CONTENT_TYPE": "x" * 120, "QUERY_STRING": "y" * 120}
        with connection_to(port) as connection:
            connection.sendall(fastcgi_request(**parameters, REQUEST_METHOD="POST", REQUEST_URI=path))
            assert b"done" in connection.makefile("rb").read()

    def load(port):
        for path in ["/user/0"] * 20 + ["/statement/150"]:
            ask(port, path)

    (work / "shop.php").write_text("<?php usleep(1000 * basename($_SERVER['REQUEST_URI'])); echo 'done';")
    (work / "fpm.conf").write_text(
        f"[global]\nerror_log = {work}/fpm.log\n[shop]\nlisten = 127.0.0.1:${{PORT}}\npm = static\npm.max_children = 1\n"
    )
    fpm = f"PORT=$0 exec {max(Path('/usr/sbin').glob('php-fpm*'))} -F -R -y {work}/fpm.conf"
    with guarded(work, ["sh", "-c", fpm], load) as port:
        ask(port, "/statement/250")
        ask(port, "/user/150")
        wait_for(lambda: stalls(work / "incidents.db"), "an incident")
    (stall,) = stalls(work / "incidents.db")
    assert (stall["request"], stall["culprit"], stall["threshold_ms"] < 150) == ("POST", "shop.php!{main}", True)


def test_record_has_a_scripts_functions_and_lines(work):
    def record(step):
        script = f"import time\ndef count():\n    while time.process_time() < 1:\n        {step}\ncount()\n"
        (work / "sums.py").write_text(script)
        assert perfguard("record", "-o", work / "r.db", "--", PYTHON, work / "sums.py").returncode == 0

    record("sum(range(100000))")
    assert "sums.py!<module>;sums.py!count;[builtin]!sum" in perfguard("report", "--format=folded", work / "r.db").stdout
    record("for _ in range(100000): pass")
    rows = perfguard("report", "--annotate=count", work / "r.db").stdout.split("line\n")[1].splitlines()
    assert max(rows, key=lambda row: float(row.split("%")[0])).split()[-1] == "4"


@pytest.mark.needs("perf")
@pytest.mark.parametrize("call_graph", ["dwarf,32768", "fp"])
def test_perf_data_has_compiled_frames_only_while_its_process_is_here(work, call_graph):
    def folded():
        return perfguard("report", "--format=folded", work / "perf.data").stdout

    port = free_port()
    with started("java", PROGRAMS / "Lazy.java", port) as server:
        get(port, "/user/500")
        with asking(port, "/user/30000"):
            record = ["perf", "record", "-N", "-e", "cpu-clock", "-F", "499", "--call-graph", call_graph]
            subprocess.run([*record, "-o", work / "perf.data", "-p", str(server.pid), "--", "sleep", "1"], check=True)
            assert "Lazy.java!Lazy.compute" in folded()
            server.kill()
    assert "[anonymous]" in folded() and "Lazy" not in folded()
