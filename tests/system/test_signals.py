"""Signals, the terminal and job control work as they would without perfguard."""

import os
import pty
import shlex
import signal
import subprocess

import pytest
from harness import PERFGUARD, free_port, started, wait_for, wait_for_incident
from safety import Client, guarded, run_words, server_program, state_of, stopped, wait_for_end
from terminal import on_terminal

CTRL_C, CTRL_Z = "\x03", "\x1a"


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
