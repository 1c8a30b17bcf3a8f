"""Where the machine refuses something, the program is unaffected, and perfguard says so once."""

import contextlib
import os
import shutil
import signal
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from capabilities import need
from harness import PERFGUARD, free_port, has_frame, incidents, wait_for, wait_for_incident
from safety import NOBODY, Client, confined, guarded, run_words, wait_for_end

EACH_ANNOUNCED_MS = (250, 800, 2000)  # Each is over twice as bad, and the last is also announced as it hangs.


def check_full_service(server):
    server.load()
    server.do("spin", 250)
    server.do("nap", 250)
    assert wait_for_incident(server.store, "do_spin")["cause"] == "on-cpu"
    assert wait_for_incident(server.store, "do_nap")["cause"] == "blocked"
    server.quit()


def stall_and_quit(server):
    """Returns the stalls' incidents."""
    for verb in "spin", "spin", "nap", "nap":
        server.load()
        server.do(verb, 250)
    server.quit()
    return long_incidents(server.store)


def long_incidents(store):
    return [incident for incident in incidents(store) if incident["elapsed_ms"] >= 249]


def as_ordinary_user(work):
    if os.geteuid() != 0:
        return {}
    os.chown(work, NOBODY, NOBODY)
    return {"user": NOBODY, "group": NOBODY, "extra_groups": []}


def on_tiny_disk(folder, options):
    """The words that run a command with a file system of its own there."""
    folder.mkdir(exist_ok=True)
    need("namespaces")
    return ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs -o {options} none "$0" && exec "$@"', folder]


def fill(path):
    with pytest.raises(OSError, match="No space"), path.open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))


@contextlib.contextmanager
def locked(store):
    with contextlib.closing(sqlite3.connect(store, isolation_level=None, timeout=30)) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        yield


@pytest.mark.parametrize("is_full_at_start", [False, True], ids=["later", "at-start"])
def test_incidents_wait_for_room_on_a_full_disk(work, is_full_at_start):
    prefix = on_tiny_disk(work / "disk", "size=1m")
    if is_full_at_start:
        prefix += ["sh", "-c", 'cat /dev/zero >disk/filler 2>/dev/null; exec "$@"', "sh"]
    with guarded(work, prefix=prefix, store=work / "disk" / "incidents.db") as server:
        disk = Path(f"/proc/{server.pid}/root{work}/disk")
        if not is_full_at_start:
            fill(disk / "filler")
        for nap_ms in EACH_ANNOUNCED_MS:
            server.load()
            server.do("nap", nap_ms)
        wait_for(lambda: server.said("in do_nap") == 4, "the notices")
        (disk / "filler").unlink()

        def stored():
            words = ["nsenter", "--mount", "--target", str(server.pid), PERFGUARD, "report", "-f", "json", server.store]
            return subprocess.run(words, capture_output=True, text=True, check=False).stdout.splitlines()

        wait_for(lambda: sum("!do_nap" in line for line in stored()) == 3, "the incidents to be stored")
        server.quit()
        assert server.said("Free some space") == 1


def test_a_limit_on_file_size_costs_only_incidents(work):
    with guarded(work, prefix=["prlimit", "--fsize=400000"]) as server:
        wait_for(lambda: server.do("nap", 15) or server.said("raise the limit on file size"), "the store to fill")
        server.load()
        server.quit()
        assert server.said("raise the limit on file size") == 1
        assert incidents(server.store)


@pytest.mark.parametrize("what", ["file", "folder", "disk"])
def test_a_read_only_store_is_refused_at_start(work, what):
    store, prefix, user = work / "folder" / "incidents.db", [], {}
    if what == "disk":
        prefix = on_tiny_disk(store.parent, "ro")
    else:
        store.parent.mkdir()
        store.touch()
        user = as_ordinary_user(store) | as_ordinary_user(store.parent)
        (store if what == "file" else store.parent).chmod(0o500)
    argv = list(map(str, [*prefix, *run_words(store, free_port())]))
    done = subprocess.run(argv, capture_output=True, text=True, timeout=20, check=False, **user)
    assert done.returncode == 125
    assert done.stderr.count("cannot write the store") == 1 and "you may write" in done.stderr


@pytest.mark.parametrize("is_locked_at_start", [False, True], ids=["later", "at-start"])
def test_incidents_wait_for_a_locked_store(work, is_locked_at_start):
    with contextlib.ExitStack() as lock:
        if is_locked_at_start:
            lock.enter_context(locked(work / "incidents.db"))
        with guarded(work) as server:
            if not is_locked_at_start:
                lock.enter_context(locked(server.store))
            for nap_ms in EACH_ANNOUNCED_MS:
                server.load()
                server.do("nap", nap_ms)
            wait_for(lambda: server.said("in do_nap") == 4, "the notices")
            lock.close()
            wait_for(lambda: len(long_incidents(server.store)) >= 3, "the incidents to be stored")
            server.quit()
            assert server.said("holds its lock") == 1


def test_a_store_that_stays_locked_does_not_hold_up_the_exit(work):
    with guarded(work) as server, locked(server.store):
        server.do("nap", 250)
        server.quit()
        assert server.said("in do_nap") == 1 and server.said("holds its lock") == 1


def test_standard_error_may_be_closed(work):
    with guarded(work, prefix=["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"]) as server:
        check_full_service(server)


def test_standard_error_may_have_lost_its_reader(work):
    with guarded(work, stderr=subprocess.PIPE) as server:
        server.run.stderr.close()
        check_full_service(server)


def test_standard_error_may_be_full(work):
    with guarded(work, stderr=subprocess.PIPE, pipesize=4096) as server:
        with Client(server.port) as talker:
            talker.send("say", 100000)
            check_full_service(server)


def test_notices_leave_the_program_room_in_a_pipe_that_nobody_drains(work):
    with guarded(work, stderr=subprocess.PIPE, pipesize=8192) as server:
        for _ in range(60):
            server.do("nap", 100)
        server.socket.settimeout(5)
        server.do("say", 4096)
        server.quit()
        assert b"in do_nap" in server.run.stderr.read()


def test_the_program_may_close_every_descriptor(work):
    with guarded(work) as server:
        assert server.ask("close") == 0
        check_full_service(server)


@pytest.mark.parametrize("limit", ["--nofile=8:1024", "--nofile=40", "--as=67108864", "--data=16777216", "--stack=131072"])
def test_low_limits_still_give_stacks(work, limit):
    with guarded(work, prefix=["prlimit", limit]) as server:
        check_full_service(server)


@pytest.mark.parametrize("limit", [6, 8, 9, 12])
def test_too_few_descriptors_to_start_are_explained(work, limit):
    argv = list(map(str, ["prlimit", f"--nofile={limit}", *run_words(work / "incidents.db", free_port())]))
    done = subprocess.run(argv, capture_output=True, text=True, timeout=20, check=False)
    assert done.returncode == 125 and done.stderr.count("ulimit") == 1, done.stderr


@pytest.mark.parametrize("limit", [18, 19, 21])
def test_too_few_descriptors_for_stacks_are_explained(work, limit):
    with guarded(work, prefix=["prlimit", f"--nofile={limit}"]) as server:
        stalls = stall_and_quit(server)
        named = [stall for stall in stalls if has_frame(stall, "do_spin") or has_frame(stall, "do_nap")]
        assert len(stalls) == 4
        assert server.said("ulimit -n") == (0 if named == stalls else 1)


def test_a_supervisor_that_ran_out_of_descriptors_says_so_and_recovers(work):
    with guarded(work) as server:
        subprocess.run(["prlimit", f"--pid={server.supervisor}", "--nofile=3:"], check=True)
        server.do("spin", 250)
        server.do("nap", 250)
        wait_for(lambda: len(long_incidents(server.store)) >= 2, "incidents without stacks")
        subprocess.run(["prlimit", f"--pid={server.supervisor}", "--nofile=100:"], check=True)
        check_full_service(server)
        assert server.said("ulimit -n") == 1


def test_no_memory_may_be_locked(work):
    def stall(port):
        with Client(port) as client:
            client.do("spin", 800)

    def stall_together():
        before = len(long_incidents(server.store))
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(stall, [server.port] * 8))
        # A unit ends after its reply, and one that the exit cut short would be taken for the shut-down.
        wait_for(lambda: sum(stall["finished"] for stall in long_incidents(server.store)) >= before + 8, "all the stalls")
        return any(stall["stack"] for stall in long_incidents(server.store))

    with guarded(work, prefix=["prlimit", "--memlock=0"], **as_ordinary_user(work)) as server:
        # What the kernel allows beyond the limit is for all of a user's processes, and others may hold it for a while.
        wait_for(stall_together, "a stack", timeout=120)
        server.quit()
        assert server.said("ulimit") <= 1


@pytest.mark.parametrize(
    "restrictions",
    [["mdwe"], ["refuse=perf_event_open"], ["kill=perf_event_open"], ["kill=ptrace"], ["refuse=process_vm_readv"],
     ["kill=process_vm_readv"], ["mdwe", "kill=perf_event_open", "kill=process_vm_readv"]],
    ids=" ".join,
)
def test_a_restriction_with_a_way_round_costs_nothing(work, restrictions):
    with guarded(work, prefix=confined(*restrictions)) as server:
        check_full_service(server)


@pytest.mark.parametrize("action", ["refuse", "kill"])
def test_with_neither_perf_nor_ptrace_only_running_stacks_are_lost(work, action):
    prefix = ["prlimit", "--core=1000000:", *confined(f"{action}=perf_event_open", f"{action}=ptrace")]
    with guarded(work, prefix=prefix) as server:
        stalls = stall_and_quit(server)
        assert [stall["cause"] for stall in stalls] == ["on-cpu", "on-cpu", "blocked", "blocked"]
        assert [bool(stall["stack"]) for stall in stalls] == [False, False, True, True]
        assert "refused" in stalls[0]["no_stack"]
        assert server.said("allow perf_event_open or ptrace") == 1
        assert not list(work.glob("core*"))


def test_code_that_cannot_be_written_goes_unguarded(work):
    with guarded(work, prefix=confined("kill=ptrace"), launcher=confined("mdwe", "refuse=pwrite64")) as server:
        assert server.ask("patched") == 0
        assert stall_and_quit(server) == []
        assert server.said("MemoryDenyWriteExecute=no") == 1


@pytest.mark.parametrize("obstacle", ["filter", "descriptors"])
def test_an_agent_that_cannot_join_is_reported(work, obstacle):
    launcher = confined("refuse=recvmsg") if obstacle == "filter" else ["prlimit", "--nofile=5"]
    with guarded(work, launcher=launcher) as server:
        assert stall_and_quit(server) == []
        assert server.said("goes unguarded") == 1 and server.said("ulimit -n") == 1


@pytest.mark.parametrize("restrictions", [[], ["refuse=perf_event_open"]], ids=["perf", "ptrace"])
def test_an_ordinary_user_gets_stacks(work, restrictions):
    with guarded(work, prefix=confined(*restrictions), **as_ordinary_user(work)) as server:
        check_full_service(server)


def test_a_worker_that_is_not_dumpable_has_incidents_without_stacks(work):
    with guarded(work, **as_ordinary_user(work)) as server:
        assert server.ask("hide") == 0
        stalls = stall_and_quit(server)
        assert [stall["cause"] for stall in stalls] == ["on-cpu", "on-cpu", "blocked", "blocked"]
        assert all(stall["culprit"] is None and "refused" in stall["no_stack"] for stall in stalls)
        assert server.said("CAP_SYS_PTRACE") == 1


@pytest.mark.needs("root")
def test_a_time_stamp_counter_that_the_kernel_has_given_up_is_not_read(work):
    sources = Path("/sys/devices/system/clocksource/clocksource0")
    fake = 'echo hpet | tee "$0/current_clocksource" >"$0/available_clocksource" && exec "$@"'
    prefix = [*on_tiny_disk(sources, "size=64k"), "sh", "-c", fake, sources]
    with guarded(work, prefix=prefix) as server:
        assert server.ask("ticks") == 0
        assert 249 <= min(stall["elapsed_ms"] for stall in stall_and_quit(server)) < 2500
        assert all(stall["stack"] for stall in long_incidents(server.store))


@pytest.mark.needs("root")
def test_root_gets_the_stacks_of_a_worker_that_is_not_dumpable(work):
    with guarded(work, launcher=["setpriv", f"--reuid={NOBODY}"]) as server:
        assert server.ask("hide") == 0
        check_full_service(server)


@pytest.mark.parametrize("name", ["my tools", "a:b"])
def test_perfguard_may_be_installed_under_a_path_that_the_loader_would_split(work, name):
    folder = work / name
    folder.mkdir()
    for file in "perfguard", "libperfguard-agent.so":
        shutil.copy(PERFGUARD.parent / file, folder)
    with guarded(work, perfguard=folder / "perfguard", launcher=["env"]) as server:
        assert not [fd for fd in Path(f"/proc/{server.pid}/fd").iterdir() if "agent" in os.path.realpath(fd)]
        server.do("spin", 250)
        wait_for_incident(server.store, "do_spin")
        os.kill(server.supervisor, signal.SIGKILL)
        wait_for_end(server.supervisor)
        server.do("system", 3)
        assert not server.said("ld.so"), "the program's children depend on the supervisor"
