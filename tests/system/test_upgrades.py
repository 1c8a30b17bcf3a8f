"""A profile outlives the build that it was learned on."""

import json
import shutil
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest
from harness import FIXTURES, perfguard, wait_for
from releases import KINDS, edit, install, load, read, refine, release, stripped, trained, types_of
from shapes import IDLE_S, STALL_MS, Subject, shape


def units_by_type(store):
    with sqlite3.connect(store) as database:
        return dict(database.execute("SELECT type, sum(count) FROM latencies GROUP BY type"))


def count_kinds(subject, kinds):
    """Sends each kind a different number of times, so that the counts show which type it got."""
    for file in subject.store.parent.glob(subject.store.name + "*"):
        file.unlink()
    with subject.guarded() as client:
        for kind in kinds:
            load(client, [kind], 10 * (1 + KINDS.index(kind)))
        time.sleep(IDLE_S)
        client.ask("hash", -STALL_MS)
        wait_for(lambda: any(stall["finished"] for stall in subject.long_incidents()), "the unit to end")
    (stall,) = subject.long_incidents()
    assert stall["cause"] == "on-cpu"
    # The way from the marker to the read may be a type too, which every request adds to.
    return {name: count for name, count in units_by_type(subject.store).items() if name and count <= 30}, stall["type"]


@pytest.mark.parametrize("build", [release, stripped])
@pytest.mark.parametrize("frames", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def test_types_and_idle_waits_are_found_in_a_rebuilt_program(work, build, frames):
    subject = trained(work, build(frames))
    before = count_kinds(subject, KINDS)
    assert sorted(before[0].values()) == [11, 20, 30]
    install(build(frames, "-DMOVED"), work)
    assert count_kinds(subject, KINDS) == before
    assert "carried {0} of {0} types".format(len(types_of(subject.profile))) in subject.log.read_text()


def test_guard_that_has_gone_is_not_put_on_a_look_alike(work):
    subject = trained(work, stripped(), ("hash", "sort"))
    counts, hash_type = count_kinds(subject, ("hash", "sort"))
    (sort_type,) = set(counts) - {hash_type}
    install(stripped("-DMOVED", "-DNO_SORT"), work)
    assert count_kinds(subject, ("hash", "scan")) == ({hash_type: 11}, hash_type)
    assert f"{sort_type} must be learned again" in subject.log.read_text()


def test_saved_profile_keeps_edits_and_can_be_carried_again(work):
    subject = trained(work, release())
    edit(subject.profile, "handle_hash", name="hashing", threshold_ms=77)
    backlog = read(subject.profile)["loops"][0].get("longest_backlog_ms")
    changes = refine(subject, "--for", install(release("-DMOVED", "-DNO_SORT"), work))
    fates = {change["type"]: change["change"] for change in changes if change["type"]}
    assert [fates[name] for name in ("hashing", "handle_scan", "handle_sort")] == ["carried", "carried", "lost"]
    assert read(subject.profile)["loops"][0].get("longest_backlog_ms") == backlog
    assert count_kinds(subject, ("hash", "scan")) == ({"hashing": 11, "handle_scan": 30}, "hashing")
    assert "another build" not in subject.log.read_text()
    refine(subject, "--for", install(release(), work))
    assert count_kinds(subject, ("hash", "scan")) == ({"hashing": 11, "handle_scan": 30}, "hashing")
    assert types_of(subject.profile)["hashing"]["threshold_ms"] == 77


def test_lost_guard_is_replaced_by_a_function_that_only_its_type_called(work):
    subject = trained(work, release())
    install(release("-Dhandle_sort=serve_sort"), work)
    assert count_kinds(subject, KINDS) == ({"handle_hash": 11, "handle_sort": 20, "handle_scan": 30}, "handle_hash")


def test_epoll_is_found_when_its_frames_have_changed(work):
    wrapped = shape("single_loop.c", FIXTURES / "revise" / "poller.c", "-Depoll_wait=poller")
    subject = Subject(work, install(wrapped, work)).learn()
    assert len(read(subject.profile)["loops"][0]["waits"][0]["frames"]) == 2
    install(shape("single_loop.c"), work)
    subject.check_stalls_are_reported_and_idleness_is_not()


def test_unrelated_program_is_refused(work):
    subject = trained(work, stripped())
    done = perfguard("refine", "-p", subject.profile, "-o", work / "new.json", "--for", "/usr/bin/sort")
    assert done.returncode == 2 and "must be learned again" in done.stderr
    assert not (work / "new.json").exists()


def test_update_of_the_c_library_loses_nothing(work):
    """Its wait lies within stdio, so the profile has a place in the C library itself."""
    program = release("-DSTDIO")
    libc = next(word for word in subprocess.check_output(["ldd", program], text=True).split() if word.endswith("/libc.so.6"))
    copy = Path(shutil.copy(libc, work))
    subject = trained(work, release("-DSTDIO", f"-Wl,-rpath,{work}"))
    profile = read(subject.profile)
    number = next(i for i, module in enumerate(profile["modules"]) if module["path"] == str(copy))
    assert profile["loops"][0]["waits"][0]["frames"][0]["returns_to"].startswith(f"{number}:")
    before = count_kinds(subject, KINDS)
    old_id = bytes.fromhex(profile["modules"][number]["id"])
    copy.write_bytes(copy.read_bytes().replace(old_id, old_id[::-1]))
    assert count_kinds(subject, KINDS) == before
    assert "libc.so.6 is another build" in subject.log.read_text()
    install(release("-DSTDIO", "-DMOVED", f"-Wl,-rpath,{work}"), work)
    assert count_kinds(subject, KINDS) == before


def test_profile_without_landmarks_is_carried_only_while_its_build_is_here(work):
    subject = Subject(work, install(shape("single_loop.c"), work)).learn()
    whole = read(subject.profile)
    del whole["landmarks"]
    subject.profile.write_text(json.dumps(whole))
    rebuilt = shape("single_loop.c", "-falign-functions=64")
    done = perfguard("refine", "-p", subject.profile, "-o", work / "new.json", "--for", rebuilt)
    assert "handle_sum: carried" in done.stdout
    command = [install(rebuilt, work), subject.port]
    done = perfguard("run", "--strict", "-p", subject.profile, "-o", subject.store, "--", *command)
    assert done.returncode == 125 and "too old" in done.stderr
