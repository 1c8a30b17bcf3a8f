"""Every shape of program: its stalls are reported with their culprit and cause, and its idleness is not."""

import contextlib
import os
import pty
import subprocess
import time
import tty

import pytest
from harness import PERFGUARD, free_port, let_units_end, perfguard, started
from shapes import BOTH_STALLS, IDLE_S, SHAPES, STALL_MS, Client, Subject, connected, idle_and_stall, shape


@pytest.mark.parametrize(
    "source",
    ["single_loop.c", "thread_per_connection.c", "process_per_connection.c", "busy_polling.c", "background.c"],
)
@pytest.mark.quick
def test_server_with_lasting_connections(work, source):
    Subject(work, shape(source)).learn().check_stalls_are_reported_and_idleness_is_not()


@pytest.mark.parametrize(
    "source", ["single_loop.c", "pool.c", "thread_per_request.c", "thread_per_connection.c", "process_per_connection.c"]
)
def test_server_with_a_connection_for_each_request(work, source):
    Subject(work, shape(source), is_one_shot=True).learn().check_stalls_are_reported_and_idleness_is_not()


@pytest.mark.parametrize("source", ["single_loop.c", "thread_per_connection.c", "process_per_connection.c"])
def test_connection_may_last_although_none_did_in_training(work, source):
    server = Subject(work, shape(source), is_one_shot=True).learn()
    server.is_one_shot = False
    server.check_stalls_are_reported_and_idleness_is_not()


def test_thread_is_still_guarded_after_thousands_have_come_and_gone(work):
    server = Subject(work, shape("thread_per_request.c"), is_one_shot=True).learn()
    with server.guarded() as client:
        for number in range(6000):
            client.ask("sum", number % 50)
        idle_and_stall(client)
    assert server.stalls() == BOTH_STALLS


def test_several_loops_in_one_process_are_each_guarded(work):
    ports = [free_port(), free_port()]
    server = Subject(work, shape("several_loops.c"), *ports)

    def on_every_loop(action, first):
        action(first)
        for port in ports:
            with connected(port) as client:
                action(client)

    server.learn(lambda client: on_every_loop(Client.ask_ordinary, client))
    with server.guarded() as client:
        on_every_loop(idle_and_stall, client)
    assert server.stalls() == 3 * BOTH_STALLS
    assert len({incident["tid"] for incident in server.long_incidents()}) == 3


@pytest.mark.parametrize("was_trained", [False, True], ids=["untrained", "trained"])
@pytest.mark.parametrize("source", ["pool.c", "thread_per_connection.c"])
def test_wait_within_a_request_is_a_stall_even_in_the_helper_that_idles(work, source, was_trained):
    def load(client):
        client.ask_ordinary()
        for _ in range(20 * was_trained):
            client.ask("backend", 0)

    server = Subject(work, shape(source), is_one_shot=source == "pool.c").learn(load)
    with server.guarded() as client:
        load(client)
        time.sleep(IDLE_S)
        client.ask("backend", STALL_MS)
    # A backend thread that training saw at work may be guarded too, and then has an incident of its own.
    assert [stall for stall in server.stalls() if not (was_trained and stall[0] in ("sleep_ms", "run_backend"))] == [
        ("ask_backend", "blocked")
    ]


class LineProgram(Subject):
    def __init__(self, folder, reader, channel):
        super().__init__(folder, None)
        self.channel, self.fifo = channel, folder / "fifo"
        os.mkfifo(self.fifo)
        self.command = [shape("lines.c"), reader, *([self.fifo] if channel == "fifo" else [])]

    @contextlib.contextmanager
    def under(self, *words):
        ours, theirs = pty.openpty() if self.channel == "tty" else reversed(os.pipe())
        if self.channel == "tty":
            tty.setraw(theirs)
        argv = [PERFGUARD, *words, "--", *self.command]
        with self.log.open("w") as log, started(*argv, stdin=theirs, stdout=subprocess.PIPE, stderr=log) as self.process:
            os.close(theirs)
            with open(ours, "wb") as stdin, self.fifo.open("r+b", buffering=0) as fifo:
                yield Client(fifo if self.channel == "fifo" else stdin, self.process.stdout)
                let_units_end(self.process.pid)


@pytest.mark.parametrize("channel", ["pipe", "fifo", "tty"])
@pytest.mark.parametrize("reader", ["read", "fgets", "getline", "getc"])
def test_line_by_line_program(work, reader, channel):
    LineProgram(work, reader, channel).learn().check_stalls_are_reported_and_idleness_is_not()


def test_lines_that_arrive_together_are_a_unit_each(work):
    def ask_together(client, kind, number):
        client.requests.write(f"{kind} {number}\n".encode() * 40)
        client.requests.flush()
        assert [client.receive(kind) for _ in range(40)] == [number] * 40

    # More calls lie between two reads than a trace has room for.
    program = LineProgram(work, "fgets", "pipe").learn(lambda client: ask_together(client, "calls", 2000))
    with program.guarded() as client:
        ask_together(client, "nap", 7)
        client.ask("spin", STALL_MS)
    assert program.stalls() == [("burn_cpu", "on-cpu")]


@pytest.mark.parametrize("reader", ["fgets", "getc"])
def test_reading_a_file_through_stdio_does_not_end_a_unit(work, reader):
    program = LineProgram(work, reader, "fifo").learn()
    with program.guarded() as client:
        client.ask_ordinary()
        client.ask("reread", STALL_MS)
    assert [cause for _, cause in program.stalls()] == ["on-cpu"]


def test_dialog_that_waits_for_the_user_raises_nothing(work):
    program = Subject(work, shape("nested_loops.c")).learn()
    with program.guarded() as opener, program.client() as user:
        user.ask_ordinary()
        opener.send("dialog", 7)
        time.sleep(IDLE_S)
        idle_and_stall(user)
        user.ask("close", 1)
        assert opener.receive("dialog") == 7
    assert program.stalls() == BOTH_STALLS


def test_nested_loop_that_waits_on_the_units_own_pipe_is_a_stall(work):
    program = Subject(work, shape("nested_loops.c")).learn()
    with program.guarded() as client:
        client.ask_ordinary()
        client.ask("child", STALL_MS)
        time.sleep(IDLE_S)
    assert program.stalls() == [("wait_for_child", "blocked")]


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", "-no-pie -fno-pie"),
        ("gcc", "-O0"),
        ("gcc", "-Os"),
        ("gcc", "-O3 -flto"),
        ("gcc", "-fno-omit-frame-pointer -fcf-protection=full -fno-plt"),
        ("clang", "-O2"),
        ("clang", "-O0 -no-pie -fno-pie"),
        ("clang", "-Os -fno-omit-frame-pointer -fcf-protection=full"),
    ],
)
def test_build_options(work, compiler, flags):
    program = shape("single_loop.c", *flags.split(), compiler=compiler)
    Subject(work, program).learn().check_stalls_are_reported_and_idleness_is_not()


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_exceptions_longjmp_and_signal_handlers_cross_guards(work, compiler):
    def load(client):
        client.ask_ordinary(["sum", "throw", "square", "jump"])

    server = Subject(work, shape("unwinding.cc", compiler=compiler)).learn(load)
    with server.guarded() as client:
        for kind in ("throw", "jump"):
            load(client)
            client.ask(kind, 5)
            time.sleep(IDLE_S)
        idle_and_stall(client)
    assert server.stalls() == BOTH_STALLS


@pytest.mark.parametrize("is_one_shot", [False, True], ids=["lasting", "one request"])
def test_interpreted_server_has_requests_for_units(work, is_one_shot):
    server = Subject(work, SHAPES / "interpreted.py", launcher=["/usr/bin/python3"], is_one_shot=is_one_shot).learn()
    with server.guarded() as client:
        time.sleep(IDLE_S)
        idle_and_stall(client)
        time.sleep(IDLE_S)
    assert [cause for _, cause in server.stalls()] == ["on-cpu", "blocked"]


def test_program_with_no_loop_gets_no_profile(work):
    done = perfguard("learn", "-o", work / "profile.json", "--", shape("batch.c"), 1000, 0)
    assert (done.returncode, done.stdout) == (2, "500500000\n")
    assert "found no event loop" in done.stderr and "--unit" in done.stderr
    assert not list(work.iterdir())


def test_unit_can_be_named_by_hand(work):
    batch = Subject(work, None)
    learned = perfguard("learn", "--unit", "convert_item", "-o", batch.profile, "--", shape("batch.c"), 1000, 0)
    assert learned.returncode == 0, learned.stderr
    done = perfguard("run", "-p", batch.profile, "-o", batch.store, "--", shape("batch.c"), 1000, STALL_MS)
    assert (done.returncode, done.stdout) == (0, "500500000\n")
    assert batch.stalls() == [("burn_cpu", "on-cpu")]


def test_unit_that_is_never_called_is_an_error(work):
    done = perfguard("learn", "--unit", "handle_square", "-o", work / "profile.json", "--", shape("batch.c"), 1000, 0)
    assert done.returncode == 2 and "saw no call of handle_square" in done.stderr
    assert not list(work.iterdir())


def test_static_program_gets_a_plain_statement(work):
    done = perfguard("learn", "-o", work / "profile.json", "--", shape("batch.c", "-static"), 10, 0)
    assert done.returncode == 2 and "statically linked" in done.stderr
    assert not list(work.iterdir())


def test_go_program_gets_a_plain_statement(work):
    program, table = work / "program", work / "table"
    table.write_bytes(b"\xf1\xff\xff\xff\0\0\x01\x08")
    subprocess.run(["objcopy", "--add-section", f".gopclntab={table}", shape("batch.c"), program], check=True)
    done = perfguard("learn", "-o", work / "profile.json", "--", program, 10, 0)
    assert done.returncode == 2 and "Go" in done.stderr
    assert not (work / "profile.json").exists()


def test_code_compiled_at_run_time_gets_a_plain_statement_and_its_stall_is_still_timed(work):
    server = Subject(work, shape("jit.c")).learn(lambda client: client.ask_ordinary(["sum", "square", "compiled"]))
    assert server.log.read_text().count("compiles code at run time") == 1
    with server.guarded() as client:
        client.ask_ordinary()
        client.ask("compiled", 3 * 10**9)
    assert [(incident["type"], incident["cause"]) for incident in server.long_incidents()] == [("run_compiled", "on-cpu")]


def test_our_own_stubs_are_not_taken_for_code_compiled_at_run_time(work):
    server = Subject(work, shape("single_loop.c")).learn()
    assert "wrote" in server.log.read_text() and "at run time" not in server.log.read_text()
