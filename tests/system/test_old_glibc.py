"""Programs on a glibc that still has libpthread and libdl apart. TEST_SYSROOT names the root that holds one."""

import os
import subprocess
from pathlib import Path

import pytest
from harness import PERFGUARD, perfguard, started, wait_for
from living import attached, changed_code, untrained, wait_until_said
from shapes import BOTH_STALLS, Subject, idle_and_stall, shape

SYSROOT = Path(os.environ.get("TEST_SYSROOT", "/nonexistent")).resolve()
pytestmark = pytest.mark.needs("old-glibc")
SOURCES = ["single_loop.c", "thread_per_connection.c"]


def old(source, *flags):
    folder = SYSROOT / "lib64"
    linking = f"-Wl,--dynamic-linker={folder}/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath={folder}"
    return shape(source, f"--sysroot={SYSROOT}", f"-B{SYSROOT}/usr/lib64", f"-L{SYSROOT}/usr/lib64", linking, *flags)


def test_agent_names_nothing_that_lies_outside_libc_and_the_loader():
    """Before glibc 2.30, even a weak reference to what libpthread has is fatal, though some distributions mended that."""

    def symbols(option, *files):
        table = subprocess.run(["nm", "-D", option, *files], capture_output=True, text=True, check=True).stdout
        return {word.replace("@@", "@") for word in table.split() if "@" in word}

    needed = symbols("--undefined-only", PERFGUARD.with_name("libperfguard-agent.so"))
    offered = symbols("--defined-only", SYSROOT / "lib64/libc.so.6", SYSROOT / "lib64/ld-linux-x86-64.so.2")
    assert needed and needed <= offered


@pytest.mark.parametrize("source", [*SOURCES, "pool.c"])
def test_run_learns_and_guards(work, source):
    subject = Subject(work, old(source), is_one_shot=source == "pool.c")
    with untrained(subject), subject.client() as client:
        wait_until_said(subject.log, "guarding", subject.process, client.ask_ordinary)
        idle_and_stall(client)
    assert subject.stalls() == BOTH_STALLS


@pytest.mark.needs("ptrace")
@pytest.mark.parametrize("source", SOURCES)
def test_attach_learns_guards_and_leaves(work, source):
    subject = Subject(work, old(source))
    with started(*subject.command) as server, subject.client() as client:
        client.ask_ordinary()
        assert f"{SYSROOT}/lib64/libc-2." in Path(f"/proc/{server.pid}/maps").read_text()
        with attached(work, server.pid) as guard:
            wait_until_said(work / "attach.log", "guarding", guard, client.ask_ordinary)
            idle_and_stall(client)
        assert subject.stalls() == BOTH_STALLS and changed_code(server.pid) == set()


def test_injected_program_is_guarded(work):
    subject = Subject(work, old("thread_per_connection.c", "-Wl,--no-as-needed", "-ldl")).learn()
    assert perfguard("inject", "-p", subject.profile, "-o", work / "copy", subject.command[0]).returncode == 0
    with started(work / "copy", subject.port, env={"PERFGUARD_STORE": subject.store}), subject.client() as client:
        idle_and_stall(client)
        wait_for(lambda: subject.stalls() == BOTH_STALLS, "the stalls")
