"""--metrics, and the alerts and the dashboard that go with it."""

import contextlib
import json
import os
import re
import socket
import subprocess
import time
import urllib.error
import urllib.parse
from pathlib import Path

import pytest
from fleet import HOSTILE_AS_TEXT, HOSTILE_NAME, fetch, metric, scrape, server_in
from harness import PERFGUARD, ROOT, free_port, perfguard, started, supervisor_of, wait_for, wait_for_incident
from living import children_of, wait_until_said, with_cache
from shapes import STALL_MS

ALERTS = ROOT / "packaging" / "prometheus" / "alerts.yml"
DASHBOARD = ROOT / "packaging" / "grafana" / "perfguard.json"
NAME_PAIRS = {"hostile": (HOSTILE_NAME, "plain"), "same": ("same", "same"), "long": ("é" * 99 + "1", "é" * 99 + "2")}


def promtool(*words, **options):
    done = subprocess.run(["promtool", *words], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def listeners(pid):
    """The TCP addresses at which a process listens, as the kernel spells them."""
    held = set()
    for fd in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            held.add(os.readlink(fd))
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return {row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in held}


def test_units_and_incidents_are_counted_by_type(work):
    server, port = server_in(work), free_port()
    with server.guarded("--metrics", port) as client:
        assert metric(port, "incidents_total", type="handle_sum", cause="on-cpu") == 0
        client.ask_ordinary()
        client.ask("sum", -350)
        client.ask("nap", 1500)  # It is reported several times, and counted once.
        wait_for_incident(server.store, "take_nap")
        assert metric(port, "unit_duration_seconds_count", type="handle_square") == 20
        assert metric(port, "unit_duration_seconds_count", type="handle_sum") == 21
        assert metric(port, "unit_duration_seconds_bucket", type="handle_sum", le="0.25") == 20
        assert metric(port, "unit_duration_seconds_sum", type="handle_sum") > 0.3
        assert metric(port, "incidents_total", type="handle_sum") >= 1
        assert metric(port, "incidents_total", type="(untyped)", cause="blocked") == 1
        threshold_ms = wait_for_incident(server.store, "burn_cpu")["threshold_ms"]
        assert metric(port, "threshold_seconds", type="handle_sum") == pytest.approx(threshold_ms / 1000)
        assert metric(port, "guarded_threads") == metric(port, "info", program="single_loop") == 1


def test_a_hang_shows_while_it_lasts(work):
    server, port = server_in(work), free_port()
    with server.guarded("--metrics", port) as client:
        client.send("nap", 3000)
        wait_for(lambda: metric(port, "overrun_seconds", type="(untyped)") > 1, "the overrun")
        client.receive("nap")
        wait_for(lambda: metric(port, "overrun_seconds") == 0, "its end")


@pytest.mark.parametrize("prefix", ["", ":", "localhost:", "127.0.0.1:"])
def test_only_the_supervisor_listens_and_only_on_loopback(work, prefix):
    server, port = server_in(work), free_port()
    with server.guarded("--metrics", f"{prefix}{port}"):
        (program,) = children_of(server.process.pid)
        assert listeners(supervisor_of(program)) == {f"0100007F:{port:04X}"}
        assert listeners(program) == {f"0100007F:{server.port:04X}"}
        for path, method, status in (("/", "GET", 404), ("/metrics", "POST", 405)):
            with pytest.raises(urllib.error.HTTPError, match=str(status)):
                fetch(port, path, method)


def test_without_the_option_there_is_no_server(work):
    server = server_in(work)
    with server.guarded():
        supervisor = supervisor_of(*children_of(server.process.pid))
        assert not listeners(supervisor)
        assert not re.search("microhttpd|gnutls", Path(f"/proc/{supervisor}/maps").read_text())
        assert len(os.listdir(f"/proc/{supervisor}/task")) == 3  # The watchdog, the recorder, and one that admits agents.


def test_a_bad_address_stops_the_program_from_starting(work):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        bad = {taken.getsockname()[1]: "already in use"}
        for address in ("", "0", "65536", "80x", "127.0.0.1", "127.0.0.1:", "::1", "http://127.0.0.1:9464"):
            bad[address] = "HOST:PORT"
        for address, words in bad.items():
            done = perfguard("run", f"--metrics={address}", "--", "touch", "started", cwd=work, env=with_cache(work))
            assert done.returncode == 125 and words in done.stderr, address
            assert not (work / "started").exists()


def test_scrapers_that_stall_delay_neither_the_watchdog_nor_each_other(work):
    server, port = server_in(work), free_port()
    with server.guarded("--metrics", port) as client, contextlib.ExitStack() as scrapers:
        for request in (b"", b"GET /metr", b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n") * 10:
            scraper = scrapers.enter_context(socket.socket())
            scraper.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
            scraper.connect(("127.0.0.1", port))
            scraper.sendall(request)
        client.ask("nap", STALL_MS)
        assert wait_for_incident(server.store, "take_nap")["cause"] == "blocked"
        assert metric(port, "incidents_total", cause="blocked") >= 1


def test_attach_serves_metrics_while_it_learns_and_then_guards(work):
    server, port = server_in(work), free_port()
    with started(*server.command) as program, server.client() as client, server.log.open("w") as log:
        words = ["attach", "-o", server.store, "--metrics", port, program.pid]
        with started(PERFGUARD, *words, stderr=log, env=with_cache(work)) as attach:
            wait_until_said(server.log, "attached", attach)
            assert metric(port, "guarding") == 0
            wait_until_said(server.log, "guarding, with", attach, client.ask_ordinary)
            before = metric(port, "unit_duration_seconds_count")
            client.ask_ordinary()
            wait_for(lambda: metric(port, "unit_duration_seconds_count") >= before + 40, "the units to be counted")
            assert metric(port, "guarding") == 1
        assert attach.returncode == 0


@pytest.mark.needs("promtool")
@pytest.mark.parametrize("kind", NAME_PAIRS)
def test_any_names_make_valid_and_distinct_labels(work, kind):
    names = NAME_PAIRS[kind]
    server, port = server_in(work, handle_sum=names[0], handle_square=names[1]), free_port()
    with server.guarded("--metrics", port) as client:
        client.ask_ordinary()
        promtool("check", "metrics", input=fetch(port, "/metrics"))
        samples = scrape(port)
    assert len({(name, *labels.items()) for name, labels, _ in samples}) == len(samples)
    types = {labels["type"] for name, labels, value in samples if name == "unit_duration_seconds_count" and value >= 19}
    assert len(types) == len(set(names)) and all(len(name.encode()) < 180 for name in types)
    assert names[0] != HOSTILE_NAME or HOSTILE_AS_TEXT in types


@pytest.mark.needs("promtool")
def test_every_alert_passes_its_unit_test():
    tests = ALERTS.with_name("alerts_test.yml")
    promtool("check", "rules", "--lint-fatal", ALERTS)
    promtool("test", "rules", tests)
    alerts = set(re.findall(r"alert: (\w+)", ALERTS.read_text()))
    assert alerts == set(re.findall(r"alertname: (\w+)", tests.read_text()))


class Prometheus:
    def __init__(self, folder, ports):
        self.port = free_port()
        targets = [f"127.0.0.1:{port}" for port in ports]
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(ALERTS)],
            "scrape_configs": [{"job_name": "shop", "static_configs": [{"targets": targets}]}],
        }
        (folder / "prometheus.yml").write_text(json.dumps(settings))
        self.command = ["prometheus", f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/series"]
        self.command.append(f"--web.listen-address=127.0.0.1:{self.port}")

    def is_ready(self):
        with contextlib.suppress(OSError):
            return fetch(self.port, "/-/ready")

    def query(self, expression):
        reply = fetch(self.port, "/api/v1/query?" + urllib.parse.urlencode({"query": expression}))
        return json.loads(reply)["data"]["result"]


def dashboard_queries():
    dashboard = json.loads(DASHBOARD.read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for variable in dashboard["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        queries.append(f"count by ({label}) ({series})")
    return [re.sub(r"\$(job|instance|type)", ".+", re.sub(r"\$__(range|rate_interval)", "5m", query)) for query in queries]


@pytest.mark.needs("promtool")
def test_a_stall_in_one_of_three_servers_fires_the_alert_and_fills_the_dashboard(work):
    with contextlib.ExitStack() as running:
        clients = {}
        for name in "abc":
            server, port = server_in(work / name, handle_sum=HOSTILE_NAME), free_port()
            clients[port] = running.enter_context(server.guarded("--metrics", port))
        prometheus = Prometheus(work, clients)
        running.enter_context(started(*prometheus.command, stderr=subprocess.DEVNULL))
        wait_for(prometheus.is_ready, "Prometheus to start")
        wait_for(lambda: len(prometheus.query("perfguard_guarding == 1")) == 3, "the first scrapes")
        firing = 'ALERTS{alertname="PerfguardIncident", alertstate="firing", type!="(untyped)"}'
        assert not prometheus.query(firing)

        port, client = list(clients.items())[1]

        def stall_until_firing():  # A busy machine may take the blame for one.
            client.ask("sum", -STALL_MS)
            time.sleep(1)
            return prometheus.query(firing)

        (alert,) = wait_for(stall_until_firing, "the alert")
        labels = {"job": "shop", "instance": f"127.0.0.1:{port}", "type": HOSTILE_AS_TEXT, "cause": "on-cpu"}
        assert labels.items() <= alert["metric"].items()
        for query in dashboard_queries():
            wait_for(lambda: prometheus.query(query), f"a result of {query}")
        for name in set(re.findall(r"perfguard_\w+", ALERTS.read_text())):
            assert prometheus.query(f"last_over_time({name}[1m])"), name
