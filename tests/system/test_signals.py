"""Signals, the terminal and job control work as they would without perfguard."""

import contextlib
import os
import pty
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from harness import PERFGUARD, compiled, free_port, started, wait_for, wait_for_incident
from safety import Client, guarded, run_words, server_program, state_of, stopped, wait_for_end
from terminal import on_terminal

CTRL_C, CTRL_Z = "\x03", "\x1a"
RELAYS = ["run", "learn", "stat", "record"]
# Real-time signals queue, so no duplicate can hide. The lowest is read first, so the marker comes last.
QUEUED, MARKER = signal.SIGRTMIN + 1, signal.SIGRTMIN + 2


def command_words(command, work, port):
    if command == "learn":
        return [PERFGUARD, "learn", "-o", work / "profile.json", "--", server_program(), port]
    return run_words(work / "incidents.db", port, *command.split()[1:])


def wait_until_caught(client, number, count):
    wait_for(lambda: client.ask("caught", number) >= count, f"signal {number}")


@pytest.mark.parametrize("command", ["run", "learn"])
def test_one_ctrl_c_arrives_once(work, command):
    port = free_port()
    with on_terminal(*command_words(command, work, port)) as (terminal, process), Client(port) as client:
        assert client.ask("catch", signal.SIGINT) == client.ask("catch", signal.SIGUSR1) == 0
        # Two that came together would merge, so perfguard is held until the terminal's has arrived.
        with stopped(process.pid):
            terminal.type(CTRL_C)
            wait_until_caught(client, signal.SIGINT, 1)
        process.send_signal(signal.SIGUSR1)
        wait_until_caught(client, signal.SIGUSR1, 1)
        client.load()
        assert client.ask("caught", signal.SIGINT) == 1


@pytest.mark.parametrize(
    "command, stops_itself", [("run", False), ("run", True), ("run --exec", False), ("learn", False), ("learn", True)]
)
def test_ctrl_z_and_fg_work_in_a_shell(work, command, stops_itself):
    port, environment = free_port(), os.environ | {"PS1": "ready> ", "HISTFILE": "", "LC_ALL": "C", "TERM": "dumb"}
    with on_terminal("bash", "--norc", "-i", env=environment) as (terminal, _):
        terminal.expect("ready> ")
        terminal.type(shlex.join(map(str, command_words(command, work, port))) + "\n")
        with Client(port) as client:
            pid = client.ask("pid")
            try:
                if stops_itself:
                    assert client.ask("tidy") == 0
                for _ in range(2):
                    terminal.type(CTRL_Z)
                    terminal.expect("Stopped")
                    terminal.expect("ready> ")
                    wait_for(lambda: state_of(pid) == "T", "the program to stop")
                    terminal.type("fg\n")
                    client.load()
                if command != "learn":
                    client.do("spin", 200)
                    wait_for_incident(work / "incidents.db", "do_spin")
                terminal.type(CTRL_C)
                terminal.expect("ready> ")
                if command != "learn":
                    terminal.type("echo status $?\n")
                    terminal.expect("status 130")
            finally:
                if state_of(pid):
                    os.kill(pid, signal.SIGKILL)


def test_a_hang_up_reaches_the_program(work):
    port = free_port()
    master, slave = pty.openpty()
    with started("sh", "-c", 'exec "$@" <>"$0"', os.ttyname(slave), *command_words("run", work, port)) as run:
        with Client(port) as client:
            client.load()
            os.close(slave)
            os.close(master)
            assert run.wait(30) == -signal.SIGHUP
            assert client.receive() == ""


def test_signals_are_passed_on_once_each(work):
    names = "HUP", "INT", "QUIT", "USR1", "USR2", "PIPE", "ALRM", "TERM", "WINCH", "TSTP", "CONT", "ABRT", "RTMIN"
    numbers = [getattr(signal, "SIG" + name) for name in names]
    with guarded(work) as server:
        for number in numbers:
            assert server.ask("catch", number) == 0
            server.run.send_signal(number)
            wait_until_caught(server, number, 1)
        assert [server.ask("caught", number) for number in numbers] == [1] * len(numbers)
        server.quit()


def test_a_queued_signal_keeps_its_value(work):
    with guarded(work) as server:
        assert server.ask("catch", signal.SIGUSR1) == 0
        subprocess.run(["kill", "--queue", "1234", "-s", "USR1", str(server.run.pid)], check=True)
        wait_until_caught(server, signal.SIGUSR1, 1)
        assert server.ask("value") == 1234


def test_run_ends_by_the_signal_that_ended_the_program(work):
    with guarded(work) as server:
        server.run.terminate()
        assert server.run.wait(30) == -signal.SIGTERM
        assert state_of(server.pid) is None
        wait_for_end(server.supervisor)


def test_exec_keeps_the_process_id(work):
    with guarded(work, "--exec") as server:
        assert server.pid == server.run.pid
        server.do("spin", 200)
        assert wait_for_incident(server.store, "do_spin")["pid"] == server.run.pid
        with open(f"/proc/{server.pid}/task/{server.pid}/children") as children:
            assert children.read() == ""
        server.quit()


class Receiver:
    """The program in fixtures/safety/signals.c, and the perfguard that stands in for it."""

    def __init__(self, process):
        self.process, self.relay = process, process.pid
        self.pid = self.ask("pid")

    def tell(self, verb, number=0):
        print(verb, int(number), file=self.process.stdin, flush=True)

    def ask(self, verb, number=0):
        self.tell(verb, number)
        return int(self.process.stdout.readline())

    def settle(self):
        """Waits until perfguard has dealt with every signal so far."""
        os.kill(self.relay, MARKER)
        assert self.ask("await", MARKER) == 0

    def count(self, number):
        self.settle()
        return self.ask("count", number)

    def listener(self):
        (pid,) = set(members_of(self.process.pid)) - {self.process.pid, self.relay, self.pid}
        return pid


def members_of(group):
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(ProcessLookupError):
            if os.getpgid(pid) == group and state_of(pid) not in (None, "Z"):
                yield pid


def main_thread_children(pid):
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


@contextlib.contextmanager
def receiving(work, command, prefix=()):
    words = [*prefix, PERFGUARD, *command.split(), "-o", work / "output", "--", compiled("safety/signals.c")]
    with started(*words, cwd=work, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Receiver(process)
        finally:
            process.stdin.close()


@pytest.fixture
def parent():
    """The signals that this process gets, as perfguard's parent."""
    came = []
    previous = signal.signal(QUEUED, lambda *_: came.append(QUEUED))
    yield came
    signal.signal(QUEUED, previous)


@pytest.mark.parametrize("command", RELAYS)
def test_a_kill_of_the_group_arrives_once(work, command):
    with receiving(work, command) as program:
        program.settle()
        for _ in range(200):
            os.killpg(program.relay, QUEUED)
            os.killpg(program.relay, QUEUED)
            os.kill(program.relay, QUEUED)
        assert program.count(QUEUED) == 600


@pytest.mark.parametrize("command", RELAYS)
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP], ids=["TERM", "HUP"])
def test_a_standard_signal_to_the_group_arrives_once_and_hides_no_later_one(work, command, number):
    with receiving(work, command) as program:
        program.settle()
        with stopped(program.relay):
            os.killpg(program.relay, number)
            assert program.ask("await", number) == 0
        assert program.count(number) == 0
        os.kill(program.relay, number)
        assert program.count(number) == 1


def test_a_queued_value_is_not_taken_for_the_groups_signal_behind_it(work):
    with receiving(work, "run") as program:
        program.settle()
        with stopped(program.relay):
            subprocess.run(["kill", "--queue", "1234", "-s", str(QUEUED), str(program.relay)], check=True)
            os.killpg(program.relay, QUEUED)
        assert [program.ask("await", QUEUED) for _ in range(2)] == [0, 1234]
        assert program.count(QUEUED) == 0


def test_a_kill_of_each_process_in_turn_arrives_once(work):
    with receiving(work, "run") as program:
        program.settle()
        with stopped(program.relay):
            for pid in members_of(program.relay):
                os.kill(pid, QUEUED)
        assert program.count(QUEUED) == 1


def test_a_program_that_left_the_group_still_gets_its_signals(work):
    with receiving(work, "run") as program:
        assert program.ask("leave") == 0
        os.killpg(program.relay, QUEUED)
        assert program.count(QUEUED) == 1


@pytest.mark.parametrize("command", RELAYS)
def test_a_signal_to_the_parent_reaches_ours_but_one_to_the_group_does_not(work, parent, command):
    with receiving(work, command) as program:
        assert program.ask("group", QUEUED) == 0
        assert program.count(QUEUED) == 1 and not parent
        assert program.ask("parent", QUEUED) == 0
        assert program.count(QUEUED) == 0
        assert wait_for(lambda: parent, "the signal", timeout=5) == [QUEUED]


@pytest.mark.parametrize("command", RELAYS)
def test_a_signal_to_the_parent_outlives_its_sender(work, parent, command):
    with receiving(work, command) as program:
        with stopped(program.relay):
            program.tell("farewell", QUEUED)
            wait_for_end(program.pid)
        program.process.wait(30)
        assert parent == [QUEUED]


@pytest.mark.parametrize("command", RELAYS)
def test_the_listener_is_no_child_and_shares_no_name_or_stream(work, command):
    with receiving(work, command) as program:
        program.settle()
        assert main_thread_children(program.relay) == [program.pid]
        folder = Path(f"/proc/{program.listener()}")
        assert "perfguard" not in (folder / "comm").read_text() + (folder / "cmdline").read_text()
        assert not (folder / "exe").samefile(PERFGUARD)
        streams = {os.readlink(fd) for fd in Path(f"/proc/{program.pid}/fd").iterdir()}
        assert not streams & {os.readlink(fd) for fd in (folder / "fd").iterdir()}


@pytest.mark.parametrize("mishap", [signal.SIGSTOP, signal.SIGKILL], ids=["stopped", "dead"])
def test_signals_are_passed_on_without_the_listener(work, mishap):
    with receiving(work, "run") as program:
        listener = program.listener()
        os.kill(listener, mishap)
        wait_for(lambda: state_of(listener) in ("T", "Z", None), "the listener to halt")
        for _ in range(100):
            os.kill(program.relay, QUEUED)
        assert program.count(QUEUED) == 100


def test_a_listener_that_was_stopped_resumes_its_work(work):
    with receiving(work, "run") as program:
        listener = program.listener()
        with stopped(listener):
            os.killpg(program.relay, QUEUED)
            assert program.count(QUEUED) == 2
        wait_for(lambda: state_of(listener) == "S", "the listener to catch up")
        os.kill(program.relay, QUEUED)
        assert program.count(QUEUED) == 1
        os.killpg(program.relay, QUEUED)
        assert program.count(QUEUED) == 1


def test_even_a_stopped_listener_ends_with_perfguard(work):
    with receiving(work, "run") as program:
        program.settle()
        listener = program.listener()
        os.kill(listener, signal.SIGSTOP)
        wait_for(lambda: state_of(listener) == "T", "the listener to stop")
        program.process.kill()
        wait_for_end(listener)


def test_exec_leaves_no_listener(work):
    with receiving(work, "run --exec") as program:
        assert list(members_of(program.pid)) == [program.pid]


@pytest.mark.parametrize("command", ["run", "learn", "stat"])
@pytest.mark.needs("user-namespaces")
def test_a_containers_first_process_relays_once_and_ends(work, command):
    prefix = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    with receiving(work, command, [*prefix, "setsid"]) as program:
        (program.relay,) = main_thread_children(program.process.pid)
        program.settle()
        names = [Path(f"/proc/{pid}/comm").read_text().strip() for pid in main_thread_children(program.relay)]
        assert [name for name in names if not name.startswith("perfguard")] == ["signals"]
        os.killpg(program.relay, QUEUED)
        assert program.ask("parent", QUEUED) == 0
        assert program.count(QUEUED) == 1
        program.process.stdin.close()
        status = program.process.wait(30)
        # So few lines may not show learn a loop.
        assert status == (0 if (work / "output").exists() else 2)


def test_the_program_runs_with_no_descriptor_left_for_a_listener(work):
    with receiving(work, "stat -e task-clock", ["prlimit", "--nofile=9"]) as program:
        os.kill(program.relay, QUEUED)
        assert program.count(QUEUED) == 1
        assert set(members_of(program.relay)) == {program.relay, program.pid}
