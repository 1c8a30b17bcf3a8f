"""What perfguard knows stays with its user, and the program cannot turn perfguard on anything else."""

import contextlib
import os
import re
import sqlite3
import stat
import subprocess
from pathlib import Path

import pytest
from harness import PERFGUARD, free_port, incidents, started, wait_for, wait_for_incident
from processes import own_cpu_ns
from safety import NOBODY, Client, guarded, run_words, sampling_by, server_program, state_of

STORE_FILES = ["incidents.db", "incidents.db-wal", "incidents.db-shm", "incidents.db-journal"]


def check_refused(store):
    argv = list(map(str, run_words(store, free_port())))
    with started(*argv, stderr=subprocess.PIPE, text=True) as run:
        assert "cannot write the store" in run.communicate(timeout=30)[1]
        assert run.returncode == 125


@pytest.mark.parametrize("is_made_beforehand", [False, True], ids=["new", "empty"])
def test_the_store_is_closed_to_other_users(work, is_made_beforehand):
    if is_made_beforehand:
        (work / "incidents.db").touch()
        (work / "incidents.db").chmod(0o666)
    with guarded(work, umask=0) as server:
        server.do("nap", 200)
        wait_for_incident(server.store, "do_nap")
        modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in work.glob("incidents.db*")}
        assert modes == dict.fromkeys(STORE_FILES[:3], 0o600)


def test_the_store_holds_no_payload(work):
    with guarded(work) as server:
        server.send("nap", 200, "open-sesame")
        assert server.receive() == "200"
        wait_for_incident(server.store, "do_nap")
        assert not any(b"open-sesame" in file.read_bytes() for file in work.glob("incidents.db*"))


def test_the_shared_memory_is_private_and_its_code_read_only(work):
    with guarded(work, umask=0) as server:
        descriptors = [fd for fd in Path(f"/proc/{server.supervisor}/fd").iterdir() if int(fd.name) < 10]
        assert [stat.S_IMODE(fd.stat().st_mode) for fd in descriptors if "memfd" in os.path.realpath(fd)] == [0o600] * 2
        board = Path(f"/proc/{server.pid}/smaps").read_text().partition("perfguard-board")[2]
        flags = board.partition("VmFlags:")[2].partition("\n")[0].split()
        assert "rd" in flags and "wr" not in flags and "mw" not in flags


@pytest.mark.needs("root")
@pytest.mark.parametrize("user, is_admitted", [(0, True), (NOBODY, False)], ids=["same-user", "other-user"])
def test_only_its_own_user_is_handed_the_shared_memory(work, user, is_admitted):
    with guarded(work) as server:
        address = re.search(rf"@(perfguard-{server.supervisor}-\w+)$", Path("/proc/net/unix").read_text(), re.M)[1]
        environment = {"LD_PRELOAD": PERFGUARD.with_name("libperfguard-agent.so"), "PERFGUARD_SUPERVISOR": address}
        port = free_port()
        with started(server_program(), port, env=environment, user=user) as outsider, Client(port) as client:
            client.load()
            maps = Path(f"/proc/{outsider.pid}/maps").read_text()
            assert "libperfguard-agent" in maps
            assert ("perfguard-slots" in maps) == is_admitted


@pytest.mark.parametrize("name", STORE_FILES)
@pytest.mark.parametrize("plant", [os.symlink, os.link], ids=["symbolic", "hard"])
def test_a_planted_link_is_refused(work, plant, name):
    (work / "precious").touch()
    plant(work / "precious", work / name)
    check_refused(work / "incidents.db")
    assert (work / "precious").read_bytes() == b""


def test_a_dangling_link_creates_nothing(work):
    (work / "incidents.db").symlink_to(work / "elsewhere")
    check_refused(work / "incidents.db")
    assert not (work / "elsewhere").exists()


@pytest.mark.needs("root")
@pytest.mark.parametrize("name", STORE_FILES)
def test_another_users_file_is_refused(work, name):
    (work / name).touch()
    os.chown(work / name, NOBODY, NOBODY)
    check_refused(work / "incidents.db")
    assert (work / name).read_bytes() == b""


@pytest.mark.needs("root")
def test_a_link_to_a_folder_is_followed_only_if_it_is_our_own(work):
    (work / "precious").mkdir()
    (work / "theirs").symlink_to("precious")
    os.lchown(work / "theirs", NOBODY, NOBODY)
    (work / "indirect").symlink_to("theirs")
    for link in "theirs", "indirect":
        check_refused(work / link / "incidents.db")
    assert not list((work / "precious").iterdir())
    (work / "ours").symlink_to("precious")
    with guarded(work, store=work / "ours" / "incidents.db") as server:
        server.do("nap", 200)
        wait_for_incident(work / "precious" / "incidents.db", "do_nap")


def test_a_link_planted_after_the_start_is_refused(work):
    (work / "precious").write_text("precious")
    with contextlib.closing(sqlite3.connect(work / "incidents.db", isolation_level=None)) as holder:
        # The lock puts off the opening of the side files until the program is running.
        holder.executescript("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE")
        with guarded(work) as server:
            os.link(work / "precious", work / "incidents.db-shm")
            holder.close()
            server.do("nap", 200)
            server.quit()
    assert (work / "precious").read_bytes() == b"precious"


@pytest.mark.parametrize("method", ["perf", "ptrace"])
@pytest.mark.parametrize("command", [["sleep", "60"], ["sha256sum", "/dev/zero"]], ids=["waiting", "running"])
def test_a_slot_that_names_another_process_is_not_believed(work, method, command):
    def switches(pid):
        return [line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("voluntary")]

    with started(*command) as bystander, guarded(work, prefix=sampling_by(method)) as server:
        wait_for(lambda: state_of(bystander.pid) == "S" or own_cpu_ns(bystander.pid) > 50e6, "the bystander to settle")
        before = switches(bystander.pid)
        server.do("frame", bystander.pid)
        assert switches(bystander.pid) == before and state_of(bystander.pid) in "RS"
        server.quit()
    for incident in incidents(server.store):
        if incident["pid"] == bystander.pid:
            assert (incident["thread"], incident["stack"]) == (None, [])
