"""`report` on what perf wrote, and on small files made here byte by byte."""

import os
import shutil
import struct
import subprocess

import pytest
from harness import PERFGUARD, perfguard
from perf_files import (
    KERNEL, MAPPING_AT, Event, comm, file_format, fork, lost, mapping, pipe_format, record_of, round_end, sample,
)
from recordings import busy, ending, perf, perf_record, perf_samples, recordings, report, stacks

CLOCK = "-e", "cpu-clock"
WHOLE = "busy!main", "busy!repeat", "busy!both", "busy!heavy"


@pytest.mark.parametrize("options", [[], ["-z"], ["--buildid-mmap"]], ids=" ".join)
def test_samples_match_perf_s_and_stacks_are_whole(work, options):
    perf_record(work / "perf.data", *CLOCK, "--call-graph=dwarf", *options, "--", busy(), "spin", 100)
    theirs, counts = perf_samples(work / "perf.data"), stacks(work / "perf.data")
    (recording,) = recordings(work / "perf.data")
    ours = {function["frame"]: function["self_samples"] for function in recording["functions"]}
    assert (ours["busy!heavy"], ours["busy!light"], counts.total()) == (theirs["heavy"], theirs["light"], theirs.total())
    assert ending(counts, *WHOLE) >= 0.95 * theirs["heavy"]


def test_call_chains_and_several_events(work):
    program = busy("-fno-omit-frame-pointer", "-O0")
    perf_record(work / "perf.data", "-e", "cpu-clock,page-faults/period=1/", "-g", "--", program, "touch", 100)
    counts = stacks("-e", "page-faults", work / "perf.data")
    assert ending(counts, "busy!main", "busy!touch") == 100


def test_a_pipe_is_read_as_it_comes_or_from_a_file(work):
    piped = perf_record("-", *CLOCK, "--call-graph=dwarf", "--", busy(), "deep", 100, 1)
    (work / "piped").write_bytes(piped)
    from_pipe = subprocess.check_output([PERFGUARD, "report", "--format=folded", "-"], input=piped)
    assert from_pipe.decode() == report("--format=folded", work / "piped")
    assert ending(stacks(work / "piped"), *WHOLE[1:]) > 10


@pytest.mark.parametrize("output", ["perf.data", "-"])
def test_another_build_at_the_same_path_lends_no_names(work, output):
    program = shutil.copy(busy(), work)
    piped = perf_record(output if output == "-" else work / output, *CLOCK, "--", program, "deep", 50, 1)
    if output == "-":
        (work / "perf.data").write_bytes(piped)
    assert ending(stacks(work / "perf.data"), "busy!heavy")
    shutil.copy(busy("-O1"), program)
    assert {stack for stack in stacks(work / "perf.data") if stack and stack[0].startswith("busy!")} == {("busy![unknown]",)}


def test_perf_s_own_copy_names_a_binary_that_is_gone(work):
    program, home = shutil.copy(busy(), work), os.environ | {"HOME": str(work)}
    perf("record", "--no-bpf-event", "-o", work / "perf.data", "-e", "cpu-clock:u", "--", program, "spin", 50, env=home)
    os.unlink(program)
    assert "imul" in report("--annotate", "heavy", work / "perf.data", env=home)


@pytest.mark.needs("kallsyms")
def test_kernel_samples_have_the_names_that_perf_gives(work):
    perf_record(work / "perf.data", "-e", "cpu-clock:k", "-g", "--", busy(), "touch", 30000)
    (recording,) = recordings(work / "perf.data")
    hottest = recording["functions"][0]
    theirs = perf_samples(work / "perf.data")
    assert hottest["frame"].startswith("[kernel]!") and hottest["frame"] != "[kernel]![unknown]"
    assert hottest["self_samples"] == max(theirs.values())  # A function may have two names.


def counts_of(work, contents):
    (work / "made").write_bytes(contents)
    return dict(line.rsplit(" ", 1) for line in report("--format=folded", work / "made").splitlines())


@pytest.mark.parametrize("layout", [file_format, pipe_format])
@pytest.mark.parametrize("attr_size", [64, 96, 136, 256])
def test_attrs_of_every_age_and_records_out_of_order(work, layout, attr_size):
    """One CPU's ring holds a child's samples, and the next round has the fork and the exec that explain them."""
    first_round = [mapping(10, 1, "/none/parent"), sample(30, 2), sample(60, 2), sample(61, 2), round_end()]
    second_round = [fork(20, 1, 2), comm(40, 2), sample(45, 2), mapping(50, 2, "/none/child"), sample(70, 1, KERNEL)]
    assert counts_of(work, layout([Event(attr_size=attr_size)], first_round + second_round)) == {
        "parent![unknown]": "1", "[unknown]![unknown]": "1", "child![unknown]": "2", "[kernel]![unknown]": "1"}


def test_a_mapping_replaces_only_what_it_covers(work):
    records = [mapping(1, 1, "/none/wide", size=0x3000), mapping(2, 1, "/none/narrow", start=MAPPING_AT + 0x1000)]
    records += [sample(3, 1, MAPPING_AT + offset) for offset in (0xfff, 0x1000, 0x1fff, 0x2000, 0x2fff, 0x3000)]
    assert counts_of(work, file_format([Event()], records)) == {
        "wide![unknown]": "3", "narrow![unknown]": "2", "[unknown]![unknown]": "1"}


def test_events_are_kept_apart_with_their_weights_losses_and_throttles(work):
    throttle = record_of(5, struct.pack("<QQQ", 5, 2, 2), 5, event=2)
    records = [sample(1, 1, period=10), sample(2, 1, period=30), sample(3, 1, event=2), lost(4, 7), throttle]
    (work / "made").write_bytes(file_format([Event(), Event(config=1, id=2)], records))
    found = [(r["event"], r["samples"], r["weight"], r["lost"], r["throttles"]) for r in recordings(work / "made")]
    assert found == [("cycles", 2, 40, 7, 0), ("instructions", 1, 1, 0, 1)]
    assert "7 samples were lost" in report(work / "made") and "throttled sampling 1 time" in report(work / "made")


def test_a_file_that_is_cut_anywhere_is_refused(work):
    whole = file_format([Event()], [mapping(1, 1, "/none/a"), sample(2, 1)])
    piped = pipe_format([Event()], [sample(2, 1)])
    for contents in [whole[:size] for size in range(1, len(whole), 11)] + [piped[:16], piped[:40], piped[:-1], piped[:-44]]:
        (work / "cut").write_bytes(contents)
        done = perfguard("report", work / "cut")
        assert (done.returncode, done.stdout) == (2, "") and "truncated" in done.stderr, len(contents)


@pytest.mark.parametrize(
    "contents, words",
    [
        (b"2ELIFREP" + bytes(200), "big-endian"),
        (b"# To display the perf.data header info\n" * 9, "perf.data"),
        (pipe_format([Event()], [bytes(8)]), "damaged"),
        (pipe_format([Event()], [struct.pack("<IHH", 9, 2, 16) + bytes(8)]), "damaged"),
        (pipe_format([Event()], [struct.pack("<IHH", 81, 0, 24) + b"this is not zstd"]), "decompressed"),
        (file_format([Event(), Event(id=2)], [sample(1, 1, event=9)]), "damaged"),
    ],
    ids=["big-endian", "text", "no size", "short sample", "not zstd", "unknown event"],
)
def test_a_foreign_or_damaged_file_gets_a_clear_error(work, contents, words):
    (work / "bad").write_bytes(contents)
    done = perfguard("report", work / "bad")
    assert (done.returncode, done.stdout) == (2, "") and words in done.stderr
