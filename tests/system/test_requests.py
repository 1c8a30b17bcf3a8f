"""An incident says which request it was, and keeps no more of it than was asked for."""

import contextlib
import http.client
import http.server
import os
import re
import ssl
import subprocess
import threading
import time
from datetime import datetime
from pathlib import Path

import pytest
from harness import free_port, incidents, perfguard, started, wait_for
from living import attached, repeating, wait_until_said
from processes import children_of
from shapes import Subject, shape
from wires import SECRET, SECRETS, VALUES


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return Subject(tmp_path_factory.mktemp("any_bytes"), shape("any_bytes.c")).learn()


def memory_of(pid, pattern):
    """The contents of each mapping whose line goes on like that."""
    ranges = re.findall(r"^(\w+)-(\w+) " + pattern, Path(f"/proc/{pid}/maps").read_text(), re.M)
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return b"".join(os.pread(memory.fileno(), int(end, 16) - int(start, 16), int(start, 16)) for start, end in ranges)


def stall_on(server, client, message):
    """The incident, or None if a busy machine let it end before it was looked at."""
    sent = time.time()
    client.requests.write(message)
    client.requests.flush()
    assert client.replies.readline() == b"done\n"
    time.sleep(0.1)
    fresh = [i for i in incidents(server.store) if datetime.fromisoformat(i["time"]).timestamp() > sent - 0.01]
    return next((incident for incident in fresh if incident["verb"]), None)


def send_all(server, work, messages, *options):
    """Returns the incidents, and all that perfguard wrote or shared."""
    server.store = work / "incidents.db"
    found, seen = [], b""
    with server.guarded("--on-incident", f"cat >>{work}/heard", *options) as client:
        client.ask_ordinary()
        (program,) = [pid for pid in children_of(server.process.pid) if Path(f"/proc/{pid}/exe").samefile(server.command[0])]
        for message, _ in messages:
            found.append(wait_for(lambda: stall_on(server, client, message), "an incident with its request"))
            seen += memory_of(program, "rw-s")
    assert seen
    seen += b"".join(file.read_bytes() for file in [*work.iterdir(), server.log, server.profile] if file.is_file())
    seen += "".join(perfguard("report", "-f", format, server.store).stdout for format in ("text", "csv", "html")).encode()
    return found, seen


@pytest.mark.parametrize("level", ["verb", "shape", "text"])
def test_no_secret_is_kept_at_a_level_that_promises_so(work, trained, level):
    messages = SECRETS + (VALUES if level != "text" else [])
    found, seen = send_all(trained, work, messages, f"--requests={level}")
    assert [incident["verb"] for incident in found] == [verb for _, verb in messages]
    assert SECRET not in seen


def test_a_body_that_waited_for_leave_is_no_request(work, trained):
    head = b"POST /in HTTP/1.1\r\nExpect: 100-continue\r\n\r\n"
    trained.store = work / "incidents.db"
    with trained.guarded("--requests=text") as client:
        client.ask_ordinary()
        for _ in range(5):
            stall_on(trained, client, head)
            stall_on(trained, client, b"get %s\r\n" % SECRET)
    assert {i["request"] for i in incidents(trained.store) if i["verb"]} == {"POST /in"}


@pytest.mark.needs("ptrace")
def test_a_detach_wipes_the_request(work, trained):
    def is_kept():
        return SECRET in memory_of(program.pid, r"rw-p 0+ 00:00 0 *$")  # The program's own copy is on its stack.

    with started(*trained.command) as program, trained.client() as client:
        with attached(work, program.pid, "-p", trained.profile):
            client.ask_ordinary()
            client.requests.write(b"get %s\r\n" % SECRET)
            client.requests.flush()
            assert client.replies.readline() == b"done\n" and is_kept()
        assert not is_kept()


def test_text_is_kept_when_asked_for_but_a_bug_report_shows_only_the_verb(work, trained):
    found, _ = send_all(trained, work, VALUES, "--requests=text")
    assert [SECRET.decode() in incident["request"] for incident in found] == [True] * len(VALUES)
    report = ["report", "--incident", found[2]["id"], trained.store]
    assert perfguard(*report).stdout.startswith("GET took ") and SECRET.decode() not in perfguard(*report).stdout
    assert perfguard(*report, "--unredacted").stdout.startswith(f"GET {SECRET.decode()} took ")


def test_the_default_is_the_verb_and_the_report_says_that_there_is_more(work, trained):
    (incident,), _ = send_all(trained, work, VALUES[:1])
    assert incident["request"] == "GET" and "perfguard: GET took " in trained.log.read_text()
    assert perfguard("report", trained.store).stdout.count("--requests=shape") == 1


class BackEnd(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep({"/api/stock/cold": 0.6, "/events/1": 0.7}.get(self.path, 0))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def back_end():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), BackEnd) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield "127.0.0.1:%d" % server.server_port
        finally:
            server.shutdown()


def configure_proxy(work, port, address, has_tls):
    key = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout key.pem -out cert.pem"
    subprocess.run(key.split(), cwd=work, check=True, capture_output=True)
    temporary = " ".join(f"{kind}_temp_path tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (work / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ access_log off; keepalive_requests 1000000; {temporary}
            server {{ listen 127.0.0.1:{port} {"ssl" if has_tls else ""};
                ssl_certificate cert.pem; ssl_certificate_key key.pem; ssl_protocols TLSv1.2 TLSv1.3;
                location / {{ proxy_pass http://{address}; }} }} }}""")
    return ["/usr/sbin/nginx", "-p", work, "-e", work / "nginx.log", "-c", work / "nginx.conf"]


def connect(port, has_tls):
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
    if has_tls:
        return contextlib.closing(http.client.HTTPSConnection("127.0.0.1", port, context=unverified))
    return contextlib.closing(http.client.HTTPConnection("127.0.0.1", port))


def get(connection, path):
    connection.request("GET", path)
    with connection.getresponse() as response:
        assert (response.status, response.read()) == (204, b"")


@pytest.mark.needs("ptrace")
@pytest.mark.parametrize("has_tls", [False, True], ids=["plain", "tls"])
def test_a_proxy_that_waits_for_its_back_end_is_an_incident_but_a_long_poll_is_not(work, has_tls):
    port = free_port()
    with back_end() as address, started(*configure_proxy(work, port, address, has_tls)) as nginx:
        wait_for((work / "nginx.pid").exists, "nginx to listen")
        with connect(port, has_tls) as quick, connect(port, has_tls) as patient, connect(port, has_tls) as unlucky:
            with attached(work, nginx.pid, "--requests=shape"):
                with repeating(lambda: get(quick, "/api/stock/7"), lambda: get(patient, "/events/1")):
                    wait_until_said(work / "attach.log", "guarding")
                    get(unlucky, "/api/stock/8")
                    get(unlucky, "/api/stock/cold")
                    time.sleep(1)
                client = "%s:%d" % unlucky.sock.getsockname()
    (incident,) = [i for i in incidents(work / "incidents.db") if i["elapsed_ms"] >= 600]
    assert (incident["request"], incident["type"]) == ("GET /api/stock/cold", "(reply)")
    assert (incident["blocked_on"], incident["peer"]) == (address, client)
    assert incident["blocked_ms"] + incident["queued_ms"] + incident["cpu_wait_ms"] > 500 and not incident["stack"]
    assert f"waiting for a back end ({address})" in (work / "attach.log").read_text()
    assert "Waiting for a back end: " in perfguard("report", work / "incidents.db").stdout
    assert "stock" not in next((work / "cache").rglob("*.json")).read_text()
