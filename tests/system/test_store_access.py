"""Reading a store that is another user's, is being written, or lies where nothing may be written."""

import contextlib
import os
import shutil
import sqlite3
import subprocess

import pytest
from harness import FIXTURES, PERFGUARD, perfguard
from reports import Stall, make_store, query

# Permissions do not bind root.
UNPRIVILEGED = {"user": "nobody"} if os.getuid() == 0 else {}


@pytest.fixture
def store(work):
    path = work / "service" / "a.db"
    path.parent.mkdir()
    path.parent.chmod(0o755)
    shutil.copyfile(FIXTURES / "formats" / "store-2.sqlite", path)
    path.chmod(0o644)
    yield path
    path.parent.chmod(0o755)


@contextlib.contextmanager
def being_written(store):
    """The change is only in the log, until the block ends."""
    with contextlib.closing(sqlite3.connect(store, isolation_level=None)) as writer:
        writer.execute("DELETE FROM incidents WHERE id = 1")
        yield


def first_line(store, **user):
    done = perfguard("report", store, **user)
    assert done.returncode == 0, done.stderr
    return done.stdout.partition(" in ")[0]


def refusal(store, **user):
    done = perfguard("report", store, **user)
    assert (done.returncode, done.stdout) == (2, "")
    return done.stderr


@pytest.mark.parametrize("mode, folder_mode", [(0o644, 0o755), (0o444, 0o755), (0o444, 0o555), (0o644, 0o1777)])
@pytest.mark.parametrize("user", [{}, UNPRIVILEGED], ids=["owner", "unprivileged"])
def test_reading_leaves_nothing_beside_the_store(store, mode, folder_mode, user):
    store.chmod(mode)
    store.parent.chmod(folder_mode)
    assert first_line(store, **user) == "2 incidents"
    assert list(store.parent.iterdir()) == [store]


@pytest.mark.needs("root")
def test_root_leaves_another_user_able_to_write(store):
    for path in store, store.parent:
        shutil.chown(path, "nobody")
    assert first_line(store) == "2 incidents"
    done = perfguard("record", "--simulate", "-o", store, "--", "true", user="nobody")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("user", [{}, UNPRIVILEGED], ids=["owner", "unprivileged"])
def test_the_log_is_read_too_even_through_a_link(store, work, user):
    (work / "link.db").symlink_to(store)
    with being_written(store):
        assert first_line(store, **user) == first_line(work / "link.db", **user) == "1 incident"


@pytest.mark.needs("root")
@pytest.mark.parametrize("closed", ["service", "service/a.db", "service/a.db-wal", "service/a.db-shm"])
def test_a_user_without_the_right_is_told_whose_it_is_and_what_to_do(store, work, closed):
    (work / "link.db").symlink_to(store)
    with being_written(store):
        (work / closed).chmod(0o700)
        for path in store, work / "link.db":
            message = refusal(path, user="nobody")
            assert "Permission denied" in message and "Only root may read it" in message and "sudo" in message


def test_a_log_without_its_index_is_not_passed_over(store, work):
    copy = store.with_name("copy.db")
    with being_written(store):
        for suffix in "", "-wal":
            subprocess.run(["cp", "-p", f"{store}{suffix}", f"{copy}{suffix}"], check=True)
    store.parent.chmod(0o555)
    assert "Copy it and its -wal file" in refusal(copy, **UNPRIVILEGED)
    store.parent.chmod(0o755)
    assert first_line(copy) == "1 incident"


def test_a_write_that_was_cut_short_is_explained_and_can_be_undone(store):
    copy = store.with_name("copy.db")
    with contextlib.closing(sqlite3.connect(store, isolation_level=None)) as writer:
        writer.executescript("PRAGMA journal_mode = DELETE; PRAGMA synchronous = OFF; BEGIN; DELETE FROM incidents")
        for suffix in "", "-journal":
            subprocess.run(["cp", "-p", f"{store}{suffix}", f"{copy}{suffix}"], check=True)
    assert "cut short" in refusal(copy)
    query(copy, "SELECT name FROM sqlite_master")
    assert first_line(copy) == "2 incidents"


def test_a_store_that_changes_under_a_reader_without_a_lock_is_not_believed(store):
    make_store(store, [Stall()] * 500)
    store.parent.chmod(0o555)
    argv = [PERFGUARD, "report", "--format=json", store]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **UNPRIVILEGED) as reader:
        reader.stdout.read(1)  # It has begun, and the pipe will not take all the rest.
        store.parent.chmod(0o755)
        query(store, "DELETE FROM incidents")
        _, said = reader.communicate(timeout=60)
    assert reader.returncode == 2 and b"changed while it was read" in said


def test_a_folder_a_pattern_and_too_long_a_path_are_each_explained(store, work):
    assert "it is a folder" in refusal(store.parent)
    assert "sudo sh -c" in refusal(store.parent / "*.store")
    deep = work.joinpath(*["a" * 200] * 3)
    deep.mkdir(parents=True)
    assert "too long" in refusal(shutil.copy(store, deep))
    done = perfguard("run", "-o", deep / "new.db", "--", "true")
    assert done.returncode == 125 and "too long" in done.stderr and not (deep / "new.db").exists()
