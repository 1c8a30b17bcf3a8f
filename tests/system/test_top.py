"""`top`, in a real terminal emulator."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile

import pytest
from capabilities import need
from fleet import HOSTILE_AS_TEXT, HOSTILE_NAME, server_in
from harness import FIXTURES, PERFGUARD, perfguard, started, supervisor_of, wait_for
from living import children_of, with_cache
from shapes import STALL_MS
from terminal import on_terminal

TIME = r"[\d.]+ [num]?s"
COLOUR = r"\x1b\[(\d+;)*3[0-8]"


class Terminal:
    def __init__(self, socket):
        self.socket = socket

    def tmux(self, *words):
        argv = ["tmux", "-u", "-f", os.devnull, "-S", self.socket, *map(str, words)]
        return subprocess.run(argv, capture_output=True, encoding="utf-8", check=True).stdout

    def screen(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def shows(self, pattern, meanwhile=lambda: None):
        try:
            return wait_for(lambda: meanwhile() or re.search(pattern, self.screen(), re.M), pattern, timeout=20)
        except AssertionError:
            pytest.fail(f"no {pattern} in:\n{self.screen()}")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)


@contextlib.contextmanager
def top(store, *settings):
    need("tmux")
    # Python's readline exports LINES and COLUMNS, which curses believes over the terminal.
    unset = ["-u", "NO_COLOR", "-u", "LINES", "-u", "COLUMNS"]
    command = shlex.join(["env", *unset, "LC_ALL=C.UTF-8", *settings, str(PERFGUARD), "top", str(store)])
    with tempfile.TemporaryDirectory() as folder:
        terminal = Terminal(f"{folder}/tmux")
        terminal.tmux("new-session", "-d", "-x", 110, "-y", 30, "sh", "-c", f"trap : INT; {command}; echo exit $?; cat")
        try:
            yield terminal
        finally:
            terminal.tmux("kill-server")


def test_it_follows_a_run_from_idleness_through_load_to_its_end(work):
    server = server_in(work)
    with contextlib.ExitStack() as run:
        client = run.enter_context(server.guarded())
        with top(server.store) as terminal:
            terminal.shows(rf"^handle_square +0 +- +- +{TIME} +0 +0$")
            client.ask_ordinary()
            terminal.shows(rf"^handle_square +\S+ +{TIME} +{TIME} +{TIME} +20 ")
            terminal.shows(r"^handle_square +[1-9][\d,]+ ", client.ask_ordinary)
            terminal.shows(r"^handle_square +0 ")
            units = terminal.shows(r"^handle_square .* ([\d,]+) +\d+$")[1]
            run.close()
            terminal.shows("^single_loop: not running")
            terminal.shows(rf"^handle_square +{TIME} +{TIME} +{TIME} +{units} ")
            with server.guarded():
                terminal.shows("^single_loop: live")
            terminal.press("q")
            terminal.shows("^exit 0")


def test_a_unit_shows_while_it_overruns_and_then_opens_as_an_incident(work):
    server = server_in(work)
    with server.guarded() as client, top(server.store) as terminal:
        terminal.shows("OVERRUNNING NOW: none")
        client.send("nap", 3500)
        terminal.shows(rf"OVERRUNNING NOW: 1\n +thread \d+ +\(untyped\) +{TIME} +blocked on \w+ in take_nap")
        client.receive("nap")
        terminal.shows("OVERRUNNING NOW: none")
        client.ask("sum", -STALL_MS)
        terminal.shows(r"^> .* handle_sum .* in burn_cpu\n.* take_nap")
        terminal.press("Down", "Enter")
        terminal.shows(r"> single_loop!take_nap")
        terminal.press("Left")
        terminal.shows(r"> single_loop!burn_cpu")
        terminal.press("Escape")
        terminal.shows("RECENT INCIDENTS")
        terminal.press("C-c")
        terminal.shows("^exit 0")


def test_it_fits_any_size(work):
    server = server_in(work)
    with server.guarded() as client, top(server.store) as terminal:
        client.ask("sum", -STALL_MS)
        terminal.shows("burn_cpu")
        terminal.resize(32, 12)
        terminal.shows(r"^TYPE +RATE/s +P99\n(.*\n)+> handle_sum +\d+ ms .*~$")
        for keys in ([], ["t"], ["q", "Enter", "End"]):
            terminal.press("w", *keys)
            for width, height in ((2, 9), (9, 2), (13, 4)):
                terminal.resize(1, 1)
                terminal.resize(width, height)
                terminal.shows(rf"\A{'single_loop: live'[:width - 1]}~$")
        terminal.resize(400, 100)
        terminal.press("q")
        terminal.shows(r"^TYPE +RATE/s +P50 +P99 +THRESHOLD +UNITS +INCIDENTS$")


def test_runs_that_share_a_store_add_up_and_a_stopped_one_is_named(work):
    first, second = server_in(work / "first"), server_in(work / "second")
    second.store = first.store
    with first.guarded() as one, second.guarded() as other, top(first.store) as terminal:
        one.ask_ordinary()
        other.ask_ordinary()
        terminal.shows(r"live, 2 runs(.*\n)+handle_square .* 40 +\d+$")
        supervisor = supervisor_of(*children_of(first.process.pid))
        os.kill(supervisor, signal.SIGSTOP)
        try:
            terminal.shows("1 of 2 supervisors do not answer")
        finally:
            os.kill(supervisor, signal.SIGCONT)
        terminal.shows("live, 2 runs")


@pytest.mark.parametrize("locale, ending", [("C.UTF-8", "漢字"), ("C", r"\xe6\xbc\xa2")])
def test_names_stay_text_and_no_color_is_honoured(work, locale, ending):
    name = HOSTILE_AS_TEXT.replace("漢字", ending)
    server = server_in(work, handle_sum=HOSTILE_NAME)
    with server.guarded() as client, top(server.store, "NO_COLOR=1", f"LC_ALL={locale}") as terminal:
        client.ask("sum", -STALL_MS)
        terminal.shows("^" + re.escape(name) + "(.*\n)+> .* burn_cpu")
        assert not re.search(COLOUR, terminal.screen("-e"))
        terminal.press("Enter")
        terminal.shows(re.escape(name) + ".* took")
        assert not re.search(COLOUR, terminal.screen("-e"))


def test_it_waits_while_a_run_learns(work):
    server = server_in(work)
    with started(PERFGUARD, "run", "-o", server.store, "--", *server.command, env=with_cache(work)):
        with server.client() as client, top(server.store) as terminal:
            terminal.shows("^single_loop: learning")
            terminal.shows(r"^single_loop: live(.*\n)+handle_square", client.ask_ordinary)


@pytest.mark.needs("root")
def test_the_supervisor_answers_no_other_user(work):
    server = server_in(work)
    with server.guarded():
        store = server.store.stat()
        address = f"\0perfguard-top-{store.st_dev:x}-{store.st_ino:x}-0"
        script = f"import socket; s = socket.socket(socket.AF_UNIX); s.connect({address!r}); print(s.recv(4096))"
        asks = [sys.executable, "-c", script]
        assert b"handle_sum" in subprocess.check_output(asks)
        assert subprocess.check_output(asks, user="nobody", cwd="/") == b"b''\n"


@pytest.mark.needs("root")
def test_another_user_is_told_how_to_get_the_figures_that_are_kept_from_them(work):
    server = server_in(work)
    with server.guarded():
        with top(server.store, "setpriv", "--reuid=nobody") as terminal:
            terminal.shows(r"Only root may read it.*sudo(.*\n)+exit 2")
        for file in work.glob(server.store.name + "*"):
            file.chmod(0o644)
        with top(server.store, "setpriv", "--reuid=nobody") as terminal:
            terminal.shows("figures of the whole store; use sudo")


def test_a_store_of_the_first_version_shows_in_colour(work):
    with top(shutil.copy(FIXTURES / "formats" / "store-1.sqlite", work)) as terminal:
        terminal.shows(r"not running(.*\n)+> ")
        assert re.search(COLOUR, terminal.screen("-e"))


@pytest.mark.quick
def test_it_draws_and_quits_on_a_bare_terminal(work):
    store = shutil.copy(FIXTURES / "formats" / "store-1.sqlite", work)
    with on_terminal(PERFGUARD, "top", store, env=os.environ | {"TERM": "xterm", "LC_ALL": "C"}) as (terminal, process):
        terminal.expect("INCIDENTS")
        terminal.type("q")
        assert process.wait(30) == 0


def test_what_it_cannot_show_is_explained(work):
    store = shutil.copy(FIXTURES / "formats" / "store-1.sqlite", work)
    done = perfguard("top", store)
    assert (done.returncode, done.stdout) == (2, "") and "standard output is not one" in done.stderr
    with top(work / "missing.db") as terminal:
        terminal.shows(r"cannot read the store(.*\n)+exit 2")
    for kind in ("dumb", "unheard-of"):
        with top(store, f"TERM={kind}") as terminal:
            terminal.shows(rf"cannot draw on a terminal of the type '{kind}'(.*\n)+exit 2")
