"""Where the names, files and lines of frames come from."""

import contextlib
import http.server
import json
import os
import re
import shutil
import subprocess
import threading
from pathlib import Path

import pytest
from harness import perfguard
from shapes import SHAPES, STALL_MS, Subject, shape

NAME = "names!shop::Basket<long>::reprice"
SYMBOL = "_ZN4shop6BasketIlE7repriceEl"


def tool(*argv):
    return subprocess.run(list(map(str, argv)), capture_output=True, text=True, check=True).stdout


def built():
    return shape("names.cc", "-g", compiler="g++")


def build_id():
    return re.search(r"Build ID: (\w+)", tool("readelf", "-n", built()))[1]


def nameless():
    return "names!0x%x" % int(re.search(rf"(\w+) \w {SYMBOL}$", tool("nm", built()), re.MULTILINE)[1], 16)


def line_of(file, text):
    return next(number for number, line in enumerate((SHAPES / file).read_text().splitlines(), 1) if text in line)


def write_debug_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    tool("objcopy", "--only-keep-debug", built(), path)
    return path


@pytest.fixture(autouse=True)
def no_debuginfod_of_the_users(monkeypatch, work):
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(work / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    return Subject(tmp_path_factory.mktemp("names"), built()).learn().profile


@pytest.fixture
def stall(work, profile):
    """Stalls a copy of the program, made with these options of objcopy. A copy keeps the build ID, so the profile fits."""

    def in_copy(*options):
        tool("objcopy", *options, built(), work / "names")
        server = Subject(work, work / "names")
        server.profile = profile
        with server.guarded() as client:
            client.ask_ordinary()
            client.ask("reprice", STALL_MS)
        return server

    return in_copy


def reported(server, *options):
    done = perfguard("report", "--format=json", *options, server.store)
    assert done.returncode == 0, done.stderr
    return max(map(json.loads, done.stdout.splitlines()), key=lambda incident: incident["elapsed_ms"])


def culprit_source(incident):
    return incident["source"][incident["stack"].index(incident["culprit"])]


def check_has_name_and_lines(incident):
    assert incident["culprit"] == NAME
    inlined, physical = culprit_source(incident)
    assert (inlined["inlined"], Path(inlined["file"]).name) == ("compute_for", "requests.h")
    assert inlined["line"] - line_of("requests.h", "for (long end") in (0, 1, 2)
    assert (physical["inlined"], Path(physical["file"]).name) == (None, "names.cc")
    assert physical["line"] == line_of("names.cc", "The line that stalls")


def test_dwarf_gives_files_lines_and_inlined_frames(stall):
    server = stall()
    check_has_name_and_lines(reported(server))
    text = perfguard("report", server.store).stdout
    assert "(inlined) compute_for  requests.h:" in text
    assert f"> {NAME}  names.cc:{line_of('names.cc', 'The line that stalls')}\n" in text


def test_symtab_gives_a_demangled_name(stall):
    incident = reported(stall("--strip-debug"))
    assert (incident["culprit"], culprit_source(incident)) == (NAME, [])


def test_stripped_function_has_its_offset_and_borrows_no_name(stall):
    incident = reported(stall("--strip-all"))
    assert incident["culprit"] == nameless()
    assert "names!answer" in incident["stack"]


def test_minidebuginfo_gives_a_name(stall, work):
    tool("objcopy", "--strip-all", f"--keep-symbol={SYMBOL}", write_debug_file(work / "mini"))
    tool("xz", work / "mini")
    incident = reported(stall("--strip-all", "--add-section", f".gnu_debugdata={work}/mini.xz"))
    assert incident["culprit"] == NAME
    assert "names!answer" in incident["stack"]


def test_debug_link_gives_names_and_lines(stall, work):
    debug_file = write_debug_file(work / ".debug" / "symbols.debug")
    check_has_name_and_lines(reported(stall("--strip-all", f"--add-gnu-debuglink={debug_file}")))


@pytest.mark.parametrize("fate", ["stripped", "gone", "replaced"])
def test_stripped_incident_is_named_later_from_a_build_id_folder(stall, work, fate):
    server = stall("--strip-all")
    if fate != "stripped":
        os.unlink(work / "names")
    if fate == "replaced":
        shutil.copy(shape("names.cc", "-g", "-O0", compiler="g++"), work / "names")
    write_debug_file(work / "debug" / ".build-id" / build_id()[:2] / f"{build_id()[2:]}.debug")
    assert reported(server)["culprit"] == nameless()
    check_has_name_and_lines(reported(server, "--debug-dir", work / "debug"))


@contextlib.contextmanager
def debuginfod(debug_file):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.paths.append(self.path)
            body = debug_file.read_bytes() if self.path == f"/buildid/{build_id()}/debuginfo" else b""
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.mark.parametrize("is_gone", [False, True], ids=["stripped", "gone"])
def test_debuginfod_is_asked_only_if_the_user_has_set_it_up(stall, work, monkeypatch, is_gone):
    with debuginfod(write_debug_file(work / "served")) as names_server:
        server = stall("--strip-all")
        if is_gone:
            os.unlink(work / "names")
        assert reported(server)["culprit"] == nameless()
        assert not (work / "cache").exists()
        monkeypatch.setenv("DEBUGINFOD_URLS", names_server.url)
        check_has_name_and_lines(reported(server))
        assert f"/buildid/{build_id()}/debuginfo" in names_server.paths


def test_supervisor_never_waits_for_debuginfod(stall, work, monkeypatch):
    with debuginfod(write_debug_file(work / "served")) as names_server:
        monkeypatch.setenv("DEBUGINFOD_URLS", names_server.url)
        server = stall("--strip-all")
        assert names_server.paths == []
        check_has_name_and_lines(reported(server))


def test_hostile_symbol_name_stays_plain_text(stall):
    server = stall("--strip-debug", "--redefine-sym", f"{SYMBOL}=evil\x1b[2J\x07\r\n\x9b\u202e\udcff%n\";end")
    outputs = [perfguard("report", f"--format={name}", server.store).stdout for name in ("text", "folded")]
    for output in [*outputs, server.log.read_text(errors="replace"), reported(server)["culprit"]]:
        lines = [line for line in output.split("\n") if "evil" in line]
        assert lines and all(line.isprintable() and "\ufffd" not in line and "end" in line for line in lines)
    assert all(re.search(r"evil[^;]*end", line) for line in outputs[1].splitlines() if "evil" in line)
