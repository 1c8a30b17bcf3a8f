"""Each bad input gets one message that says what to do, the right exit status, and loses nothing."""

import contextlib
import json
import os
import shutil
import sqlite3
import subprocess

import pytest
from harness import SCRATCH, compiled, has_frame, incidents, perfguard

pytestmark = pytest.mark.quick

ERROR, OWN_FAILURE, CANNOT_RUN, NOT_FOUND = 2, 125, 126, 127
SOURCE = "patching/lines.c"


@pytest.fixture(scope="module")
def program():
    return compiled(SOURCE)


@pytest.fixture(scope="module")
def learned(program):
    path = SCRATCH / "lines.json"
    done = perfguard("learn", "--unit", "handle", "-o", path, "--", program, input="quick\n" * 500)
    assert done.returncode == 0, done.stderr
    return path.read_text()


@pytest.fixture
def profile(work, learned):
    (work / "profile.json").write_text(learned)
    return work / "profile.json"


def run(profile, program, store="incidents.db", lines="quick\n", words=(), **options):
    return perfguard("run", *words, "-p", profile, "-o", profile.parent / store, "--", program, input=lines, **options)


def assert_runs_unguarded_unless_strict(profile, program, cause, advice):
    assert_refused(run(profile, program, words=["--strict"]), OWN_FAILURE, cause, advice)
    done = run(profile, program)
    alone = subprocess.run([program], input="quick\n", capture_output=True, text=True, check=True)
    assert (done.returncode, done.stdout) == (0, alone.stdout) and alone.stdout
    warning, hint = done.stderr.splitlines()
    assert warning.startswith("perfguard: warning:") and "unguarded" in warning and cause in warning and advice in hint


def assert_refused(done, status, cause, advice):
    """Standard output is empty, so the program, which answers every line, never ran."""
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    lines = done.stderr.splitlines()
    assert len(lines) == 2, done.stderr
    assert lines[0].startswith("perfguard: ") and cause in lines[0], done.stderr
    assert advice in lines[1], done.stderr


def execute(database, sql):
    with contextlib.closing(sqlite3.connect(database)) as connection:
        connection.executescript(sql)


def altered_copy(program, work, change):
    copy = work / "altered"
    copy.write_bytes(change(program.read_bytes()))
    copy.chmod(0o755)
    return copy


BAD_PROGRAMS = {
    "missing": (lambda program, work: work / "nothing", NOT_FOUND, "No such file", "Check the name"),
    "not-on-path": (lambda program, work: "perfguard-no-such-program", NOT_FOUND, "No such file", "full path"),
    "not-executable": (lambda program, work: shutil.copyfile(program, work / "copy"), CANNOT_RUN, "denied", "execute"),
    "folder": (lambda program, work: work, CANNOT_RUN, "Is a directory", "execute"),
    "static": (lambda program, work: compiled(SOURCE, "-static"), OWN_FAILURE, "statically", "dynamically"),
    "static-pie": (lambda program, work: compiled(SOURCE, "-static-pie"), OWN_FAILURE, "statically", "dynamically"),
    "sanitized": (lambda program, work: compiled(SOURCE, "-fsanitize=address"), OWN_FAILURE, "sanitizer", "attach"),
    "musl": (
        lambda program, work: compiled(SOURCE, "-Wl,--dynamic-linker=/lib/ld-musl-x86_64.so.1"),
        OWN_FAILURE, "ld-musl", "glibc",
    ),
    "arm": (
        lambda program, work: altered_copy(program, work, lambda elf: elf[:18] + b"\xb7\0" + elf[20:]),
        OWN_FAILURE, "not built for x86-64", "64-bit x86",
    ),
    "32-bit": (
        lambda program, work: altered_copy(program, work, lambda elf: elf[:4] + b"\1" + elf[5:]),
        OWN_FAILURE, "not built for x86-64", "64-bit x86",
    ),
    "cut-in-headers": (
        lambda program, work: altered_copy(program, work, lambda elf: elf[:100]),
        OWN_FAILURE, "damaged", "Install it again",
    ),
    "cut-in-code": (
        lambda program, work: altered_copy(program, work, lambda elf: elf[:4200]),
        OWN_FAILURE, "cut short", "Install it again",
    ),
}


@pytest.mark.parametrize("kind", BAD_PROGRAMS)
def test_bad_program_is_refused_and_the_profile_stays_whole(kind, work, program, profile, learned):
    make, status, cause, advice = BAD_PROGRAMS[kind]
    bad = make(program, work)
    assert_refused(run(profile, bad, words=["--strict"]), status, cause, advice)
    assert_refused(perfguard("learn", "-o", profile, "--", bad), ERROR, cause, advice)
    assert profile.read_text() == learned
    assert not (work / "incidents.db").exists()


@pytest.mark.parametrize("kind", ["static", "static-pie", "sanitized"])
def test_program_that_cannot_be_guarded_is_started_all_the_same(kind, work, program, profile):
    make, _, cause, advice = BAD_PROGRAMS[kind]
    assert_runs_unguarded_unless_strict(profile, make(program, work), cause, advice)


BAD_PROFILES = {
    "empty": (lambda text: "", "it is empty", "perfguard learn"),
    "truncated": (lambda text: text[: len(text) // 2], "not valid JSON", "perfguard learn"),
    "merge-conflict": (lambda text: text.replace("\n", "\n<<<<<<< HEAD\n", 1), "line 2", "Mend"),
    "other-json": (lambda text: "[1]", "not a perfguard profile", "perfguard learn"),
    "deeply-nested": (lambda text: "[" * 100000, "not valid JSON", "perfguard learn"),
    "newer": (lambda text: json.dumps(json.loads(text) | {"version": 99}), "version 99", "Upgrade"),
    "wrong-value": (lambda text: json.dumps(json.loads(text) | {"floor_ms": "10"}), "floor_ms must be", "Mend"),
}


@pytest.mark.parametrize("kind", BAD_PROFILES)
def test_bad_profile_is_refused(kind, program, profile, learned):
    change, cause, advice = BAD_PROFILES[kind]
    profile.write_text(change(learned))
    assert_refused(run(profile, program), OWN_FAILURE, cause, advice)
    assert_refused(perfguard("show", profile), ERROR, cause, advice)


def test_missing_or_oversized_profile_is_refused(work, program, profile):
    assert_refused(run(work / "nothing", program), OWN_FAILURE, "No such file", "perfguard learn")
    os.truncate(profile, 1 << 30)
    assert_refused(run(profile, program), OWN_FAILURE, "larger than the limit", "perfguard learn")


@pytest.mark.parametrize(
    "encoding, mark, newline",
    [("utf-8", "\ufeff", "\n"), ("utf-8", "", "\r\n"), ("utf-16-le", "\ufeff", "\r\n"), ("utf-16-be", "\ufeff", "\n")],
)
def test_profile_saved_on_windows_means_the_same(encoding, mark, newline, profile, learned):
    text = json.dumps(json.loads(learned) | {"launcher": "café"}, indent=2, ensure_ascii=False)
    profile.write_bytes((mark + text.replace("\n", newline)).encode(encoding))
    assert json.loads(perfguard("show", "--format=json", profile).stdout) == json.loads(text)


@pytest.mark.parametrize("symbol, offset", [("handle", 1), ("unsafe_entry", 0), ("_start", 0), ("data_start", 0)])
def test_guard_that_is_no_safe_entry_is_refused(symbol, offset, program, profile, learned):
    words = subprocess.run(["nm", program], capture_output=True, text=True, check=True).stdout.split()
    contents = json.loads(learned)
    contents["guards"][0]["at"] = f"0:{int(words[words.index(symbol) - 2], 16) + offset:#x}"
    profile.write_text(json.dumps(contents))
    assert_runs_unguarded_unless_strict(profile, program, "that can be patched", "perfguard learn")


def test_profile_of_another_binary_is_refused(program, profile):
    assert_runs_unguarded_unless_strict(profile, "cat", f"is of {program}, not of", "perfguard learn")


def test_profile_of_another_build_is_refused(profile):
    assert_runs_unguarded_unless_strict(profile, compiled(SOURCE, "-O1"), "another build", "perfguard learn")


@pytest.mark.parametrize("store, cause", [("nowhere/incidents.db", "No such file"), (".", "Is a directory")])
def test_store_that_cannot_be_made_is_refused(store, cause, program, profile):
    assert_refused(run(profile, program, store), OWN_FAILURE, cause, "-o STORE")


def test_folder_that_may_not_be_written_is_refused(work, program, profile):
    as_user = {"user": "nobody"} if os.geteuid() == 0 else {}
    profile.chmod(0o644)
    work.chmod(0o555)
    ran = run(profile, program, **as_user)
    learning = perfguard("learn", "-o", profile, "--", program, input="quick\n", **as_user)
    work.chmod(0o755)
    assert_refused(ran, OWN_FAILURE, "Permission denied", "-o STORE")
    assert_refused(learning, ERROR, "Permission denied", "-o PROFILE")


@pytest.mark.parametrize(
    "kind, cause, advice",
    [
        ("text", "not a database", "left as it is"),
        ("other", "another program's", "left as it is"),
        ("newer", "version 99", "Upgrade"),
    ],
)
def test_file_that_is_no_store_of_ours_is_left_as_it_is(kind, cause, advice, work, program, profile, learned):
    store = work / "incidents.db"
    if kind == "text":
        store.write_text(learned)
    elif kind == "other":
        execute(store, "CREATE TABLE customers (name); INSERT INTO customers VALUES ('Ada')")
    else:
        assert run(profile, program).returncode == 0
        execute(store, "PRAGMA user_version = 99")
    before = store.read_bytes()
    assert_refused(run(profile, program), OWN_FAILURE, cause, advice)
    assert_refused(perfguard("report", store), ERROR, cause, advice)
    assert store.read_bytes() == before


def test_store_is_taken_neither_for_a_profile_nor_for_the_place_of_one(work, program, profile):
    store = work / "incidents.db"
    assert run(profile, program).returncode == 0
    before = store.read_bytes()
    assert_refused(perfguard("show", store), ERROR, "it is a store", "perfguard report")
    learning = perfguard("learn", "-q", "--unit", "handle", "-o", store, "--", program, input="quick\n" * 500)
    assert_refused(learning, ERROR, "not a profile", "-o PROFILE")
    assert store.read_bytes() == before


def test_learn_does_not_overwrite_a_program(work, program):
    copy = shutil.copy(program, work / "lines")
    assert_refused(perfguard("learn", "-o", copy, "--", copy), ERROR, "it is a program", "-o PROFILE")
    assert copy.read_bytes() == program.read_bytes()


def test_existing_store_is_added_to(work, program, profile):
    def stalls():
        return [incident for incident in incidents(work / "incidents.db") if has_frame(incident, "answer")]

    assert run(profile, program, lines="slow\n").stdout == "5\n"
    (first,) = stalls()
    assert run(profile, program, lines="slow\n").stdout == "5\n"
    kept, added = stalls()
    assert kept == first and added["pid"] != first["pid"]


def test_failed_learn_leaves_the_profile_whole_and_no_litter(work, profile, learned):
    assert_refused(perfguard("learn", "-q", "-o", profile, "--", "true"), ERROR, "no event loop", "--unit")
    assert profile.read_text() == learned
    assert list(work.iterdir()) == [profile]


@pytest.mark.parametrize(
    "line, status, words",
    [
        ("", ERROR, "Usage"),
        ("lern", ERROR, "no command 'lern'"),
        ("learn -- true", ERROR, "with -o"),
        ("learn -o p", ERROR, "name the program"),
        ("learn -o p --floor -1 -- true", ERROR, "--floor takes a time"),
        ("learn -o p --floor 1,5 -- true", ERROR, "--floor takes a time"),
        ("learn -o p --trace nan -- true", ERROR, "--trace takes a time"),
        ("run -p x --relearn -- true", OWN_FAILURE, "either -p or --relearn"),
        ("run -p p", OWN_FAILURE, "name the program"),
        ("run -p p --store-cap 0 -- true", OWN_FAILURE, "--store-cap takes"),
        ("run --frobnicate -- true", OWN_FAILURE, "--frobnicate"),
        ("show", ERROR, "name a profile"),
        ("show --format=xml p", ERROR, "text or json"),
        ("report --format=xml", ERROR, "--format takes"),
        ("report", ERROR, "perfguard run -o STORE"),
    ],
)
def test_bad_options_are_explained(line, status, words, work):
    done = perfguard(*line.split(), cwd=work)
    assert (done.returncode, done.stdout) == (status, "")
    assert words in done.stderr
    assert not list(work.iterdir())


@pytest.mark.parametrize("command", ["explain", "audit --true=a=3 --from", "detect eval", "detect score - -m", "show"])
@pytest.mark.parametrize(
    "contents, cause",
    [
        ("a,b\n3,4\n".encode("utf-16-le"), "UTF-16 without a byte order mark"),
        ("a,b\n3,4\n".encode("utf-16-be"), "UTF-16 without a byte order mark"),
        ("a,b\n3,4\n".encode("utf-16")[:-1], "damaged UTF-16"),
        ("a,b\n3,4\n\ud800,5\n".encode("utf-16", "surrogatepass"), "damaged UTF-16"),
    ],
    ids=["unmarked", "unmarked-big-endian", "cut", "half-a-pair"],
)
def test_utf16_that_cannot_be_read_whole_is_refused_with_the_cause(command, contents, cause, work):
    (work / "saved").write_bytes(contents)
    assert_refused(perfguard(*command.split(), work / "saved"), ERROR, cause, "UTF-8")
