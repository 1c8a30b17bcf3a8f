"""`learn` can save its trace and learn again from it, and `show --why` tells how it chose."""

import gzip
import json
import shutil

import pytest
from harness import perfguard
from shapes import Subject, shape


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replay")
    program = shutil.copy(shape("single_loop.c"), folder)
    subject = Subject(folder, program)
    subject.trace = folder / "trace"
    return subject.learn(options=["--save-trace", subject.trace])


def without_times(path):
    profile = json.loads(path.read_text())
    loops = [(loop["markers"], loop["waits"]) for loop in profile["loops"]]
    types = [(kind["name"], kind["needs"], kind["functions"], kind["calls"]) for kind in profile["types"]]
    return loops, types, [profile[key] for key in ("launcher", "guards", "held_out", "candidates", "landmarks")]


def refusal(trace, work):
    done = perfguard("learn", "-o", work / "again.json", "--replay", trace)
    assert done.returncode == 2 and not (work / "again.json").exists()
    return done.stderr


def test_replay_finds_the_same_loop_and_types_and_they_guard(learned, work):
    again = Subject(work, learned.command[0])
    done = perfguard("learn", "-o", again.profile, "--replay", learned.trace)
    assert done.returncode == 0 and "traced units" in done.stderr
    assert without_times(again.profile) == without_times(learned.profile)
    again.check_stalls_are_reported_and_idleness_is_not()


def test_replay_takes_another_unit_and_floor(learned, work):
    options = "--unit", "serve_request", "--floor", "70"
    assert perfguard("learn", "-o", work / "again.json", "--replay", learned.trace, *options).returncode == 0
    profile = json.loads((work / "again.json").read_text())
    assert profile["loops"][0]["markers"][0]["callees"][0]["name"] == "serve_request"
    assert min(kind["threshold_ms"] for kind in profile["types"]) >= 70
    assert "learned with --unit" in perfguard("show", "--why", work / "again.json").stdout


@pytest.mark.parametrize("line_end", [b"\r\n", b" \t\n", b"\n\n"])
def test_trace_that_was_unpacked_and_saved_again_gives_the_same(learned, work, line_end):
    (work / "trace.txt").write_bytes(gzip.decompress(learned.trace.read_bytes()).replace(b"\n", line_end))
    assert perfguard("learn", "-o", work / "again.json", "--replay", work / "trace.txt").returncode == 0
    assert without_times(work / "again.json") == without_times(learned.profile)


def test_why_names_the_marker_and_the_reason_that_its_caller_lost(learned):
    lines = [" ".join(line.split()) for line in perfguard("show", "--why", learned.profile).stdout.splitlines()]
    assert any(line.startswith("Loop in loop_run of") and line.endswith(": guarded") for line in lines)
    markers = lines[lines.index("As its marker"):lines.index("As its idle wait")]
    assert any(line.startswith("chosen on_") and "< loop_turn" in line for line in markers)
    (turn,) = [i for i, line in enumerate(markers) if line.startswith("lost loop_turn < loop_run")]
    assert markers[turn + 1] == "it leads to the loop's own wait"


def test_trace_is_saved_even_if_it_shows_no_unit(work):
    done = perfguard("learn", "-o", work / "profile.json", "--save-trace", work / "trace", "--", "true")
    assert done.returncode == 2
    assert "found no event loop" in refusal(work / "trace", work)


@pytest.mark.parametrize("damage, words", [
    (lambda packed: packed[: len(packed) // 2], "cut short"),
    (lambda packed: gzip.decompress(packed).removesuffix(b"end\n"), "cut short"),
    (lambda packed: gzip.decompress(packed).replace(b"\nthread ", b"\nthread ff"), "is damaged"),
    (lambda packed: gzip.decompress(packed).replace(b"module ", b"module 00", 1), "has changed since it was traced"),
    (lambda packed: packed[:-8] + bytes(4) + packed[-4:], "compressed data is damaged"),
    (lambda packed: packed[:-8], "cut short"),
    (lambda packed: packed + packed, "goes on after its end"),
    (lambda packed: b'{"format": "perfguard-profile"}\n', "not a perfguard trace"),
])
def test_file_that_is_not_a_whole_trace_is_refused_with_the_cause(learned, work, damage, words):
    (work / "trace").write_bytes(damage(learned.trace.read_bytes()))
    assert words in refusal(work / "trace", work)


def test_folder_is_not_taken_for_a_short_trace(work):
    assert "Is a directory" in refusal(work, work)


def test_no_input_or_profile_is_overwritten(learned):
    before = learned.trace.read_bytes(), learned.profile.read_bytes()
    assert "would be overwritten" in perfguard("learn", "-o", learned.trace, "--replay", learned.trace).stderr
    done = perfguard("learn", "-o", learned.trace, "--save-trace", learned.profile, "--", "true")
    assert done.returncode == 2 and "another file with --save-trace" in done.stderr
    assert (learned.trace.read_bytes(), learned.profile.read_bytes()) == before
