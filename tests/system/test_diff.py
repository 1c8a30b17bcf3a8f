"""Comparisons. Verdicts are tested on histograms written here, since a busy machine moves real ones."""

import contextlib
import json
import math
import random
import shutil
import sqlite3
from collections import Counter

import pytest
from harness import FIXTURES, perfguard
from releases import KINDS, lines_of, read, release, stripped, trained

USUAL_US = {"get": 20, "set": 35, "sort": 400, "scan": 90}
EDGES = [(4 + i % 4) << (i // 4 + 6) for i in range(120)]


def bucket_of(ns):
    top = max(int(ns), 256).bit_length() - 1
    index = (top - 8) * 4 + (max(int(ns), 256) >> (top - 2) & 3)
    return EDGES[index], EDGES[index + 1]


def store(path, seed, machine=1.0, slowdowns={}, usual=USUAL_US, tails={}):
    """A run in which each type also drifts by a few percent of its own."""
    dice = random.Random(seed)
    shutil.copyfile(FIXTURES / "formats" / "store-1.sqlite", path)
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("DELETE FROM latencies")
        for name, us in usual.items():
            median = 1000 * us * machine * slowdowns.get(name, 1) * dice.lognormvariate(0, 0.02)
            stalls = (20 if dice.random() < tails.get(name, 0) else 1 for _ in range(2000))
            times = (median * dice.lognormvariate(0, 0.2) * stall for stall in stalls)
            for bucket, count in Counter(map(bucket_of, times)).items():
                database.execute("INSERT INTO latencies VALUES (1, ?, ?, ?, ?)", (name, *bucket, count))
    return path


def verdicts(old, new, *options):
    done = perfguard("diff", "--format=json", old, new, *options)
    return done.returncode, {line["type"]: line["verdict"] for line in lines_of(done) if line["verdict"] != "same"}


def test_runs_of_one_build_do_not_differ_and_a_slowdown_is_placed_in_its_type(work):
    for seed in range(20):
        machine = math.exp(random.Random(seed).uniform(-0.1, 0.35))
        old = store(work / "old.db", seed)
        assert verdicts(old, store(work / "same.db", seed + 100, machine)) == (0, {})
        assert verdicts(old, store(work / "slow.db", seed + 200, machine, {"set": 1.3})) == (1, {"set": "slower"})


@pytest.mark.quick
def test_tolerance_decides_what_is_a_regression(work):
    old, new = store(work / "old.db", 1), store(work / "new.db", 2, slowdowns={"set": 1.3})
    assert verdicts(old, new, "--tolerance", "50%") == (0, {})
    (line,) = [line for line in lines_of(perfguard("diff", "-fjson", old, new)) if line["regression"]]
    assert 0 < line["own_shift"]["low"] < 30 < line["own_shift"]["high"] < 60


def test_rare_type_is_allowed_more_drift_than_a_common_one(work):
    def with_timer(name, timer_us, units):
        path = store(work / name, 1)
        with contextlib.closing(sqlite3.connect(path)) as database, database:
            database.execute("UPDATE latencies SET count = 10 * count")
            row = (1000 * timer_us, 1010 * timer_us, units)
            database.execute("INSERT INTO latencies VALUES (1, 'timer', ?, ?, ?)", row)
        return path

    assert verdicts(with_timer("old.db", 100, 100), with_timer("new.db", 120, 100)) == (0, {})
    assert verdicts(with_timer("old.db", 100, 100), with_timer("new.db", 130, 100)) == (1, {"timer": "slower"})
    assert verdicts(with_timer("old.db", 100, 9000), with_timer("new.db", 120, 9000)) == (1, {"timer": "slower"})


def test_one_types_gain_is_not_the_others_loss(work):
    two = {"get": 20, "set": 35}
    old, new = store(work / "old.db", 1, usual=two), store(work / "new.db", 2, 1, {"set": 0.5}, two)
    assert verdicts(old, new) == (0, {"set": "faster"})


def test_common_shift_is_named_and_fails_only_if_large_or_absolute(work):
    old, new = store(work / "old.db", 1), store(work / "new.db", 2, 1.3)
    done = perfguard("diff", old, new)
    assert done.returncode == 0 and "moved together" in done.stdout
    assert verdicts(old, new, "--absolute") == (1, dict.fromkeys(USUAL_US, "slower"))
    assert perfguard("diff", old, store(work / "new.db", 2, 3)).returncode == 1


def test_longer_tail_and_types_that_came_or_went(work):
    new = store(work / "new.db", 2, usual={"get": 20, "set": 35, "sort": 400, "eval": 9}, tails={"sort": 0.06})
    assert verdicts(store(work / "old.db", 1), new) == (1, {"sort": "longer-tail", "eval": "came", "scan": "went"})


@pytest.mark.parametrize("build", [release, stripped])
def test_added_calls_are_placed_in_their_path(work, build):
    builds = [build(), build(), build("-DMORE_CALLS", "-DMOVED")]
    old, again, new = (trained(work / str(i), program).profile for i, program in enumerate(builds))
    assert not any(line["paths"] for line in lines_of(perfguard("diff", "-fjson", old, again)))
    lines = lines_of(perfguard("diff", "-fjson", old, new))
    assert len(lines) >= len(KINDS) and all(line["old"] and line["new"] for line in lines)
    ((line, lead),) = [(line, lead) for line in lines for lead in line["paths"] if lead["change"] == "more-calls"]
    assert (lead["old_calls"], lead["new_calls"]) == pytest.approx((20, 26), rel=0.02)
    assert build is stripped or (line["type"], lead["path"][:2]) == ("handle_hash", ["hash_block", "handle_hash"])


def test_changed_code_is_named_in_the_type_that_regressed(work):
    profiles = [trained(work / str(i), release(*flags)).profile for i, flags in enumerate([[], ["-DLONGER_LOOP"]])]
    for profile, hash_ns in zip(profiles, [100_000, 200_000]):
        whole = read(profile)
        for type in whole["types"]:
            ns = hash_ns if type["name"] == "handle_hash" else 100_000
            type["latencies"] = f"{ns}-{ns + 5000}=1000"
        profile.write_text(json.dumps(whole))
    done = perfguard("diff", *profiles)
    assert done.returncode == 1 and done.stdout.count("changed code") == 1
    assert "changed code: hash_block < handle_hash" in done.stdout


@pytest.mark.quick
def test_profile_without_histograms_is_said_to_have_none(work):
    bare, full = (FIXTURES / "formats" / name for name in ("profile-1.json", "profile-1-full.json"))
    for old, new, side in (bare, full, "the old"), (full, bare, "the new"), (bare, bare, "either"):
        done = perfguard("diff", old, new)
        assert done.returncode == 2 and "without a histogram" in done.stderr
        assert done.stdout.splitlines() == [
            f"handle_{name}: not compared, as there is no histogram of it in {side} profile" for name in ("square", "sum")]
    line = lines_of(perfguard("diff", "--format=json", bare, full))[0]
    assert line["old"] == {"type": "handle_square", "units": None, "median_ms": None, "p99_ms": None}
    assert (line["verdict"], line["median_shift"], line["new"]["units"]) == ("no-histogram", None, 80)

    partial = json.loads(full.read_text())
    del partial["types"][0]["latencies"]
    (work / "partial.json").write_text(json.dumps(partial))
    assert verdicts(work / "partial.json", full) == (0, {"handle_sum": "no-histogram"})


def test_gate_never_passes_for_want_of_data(work):
    old = store(work / "old.db", 1)
    for other, words in [
        (store(work / "new.db", 2, usual={"eval": 9}), "no type in common"),
        (FIXTURES / "formats" / "profile-1.json", "is a profile, and"),
        (work / "missing", "missing"),
    ]:
        done = perfguard("diff", old, other)
        assert done.returncode == 2 and words in done.stderr
    assert "write 10% or 0.1%" in perfguard("diff", "-t", "0.1", old, old).stderr
