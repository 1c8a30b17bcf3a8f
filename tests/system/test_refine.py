"""Feedback from a store into its profile."""

import contextlib
import json
import shutil
import sqlite3
from types import SimpleNamespace

import pytest
from harness import FIXTURES, incidents, perfguard
from releases import edit, load, read, refine, release, stripped, trained, types_of
from shapes import STALL_MS, Subject

FORMATS = FIXTURES / "formats"
MS = 1_000_000


def play(subject, *requests):
    """The long incidents of one run, in a fresh store."""
    for file in subject.store.parent.glob(subject.store.name + "*"):
        file.unlink()
    with subject.guarded() as client:
        load(client, rounds=5)
        for request in requests:
            client.ask(*request)
    return subject.long_incidents()


def accept(subject, incident):
    """The changes that speak of incidents."""
    return [change for change in refine(subject, subject.store, "--accept", incident["id"]) if "incident" in change["text"]]


def kinds_of(changes):
    return [change["change"] for change in changes]


@pytest.mark.parametrize("build", [release, stripped])
def test_accepted_incident_becomes_a_type_and_others_are_still_reported(work, build):
    subject = trained(work, build())
    before = types_of(subject.profile)
    burn, _ = play(subject, ("hash", -STALL_MS), ("nap", STALL_MS))
    (made,) = [change for change in refine(subject, subject.store, "--accept", burn["id"]) if change["change"] == "new-type"]
    assert made["new_threshold_ms"] == pytest.approx(2 * burn["elapsed_ms"])
    assert types_of(subject.profile)[burn["type"]]["threshold_ms"] == before[burn["type"]]["threshold_ms"]
    found = play(subject, ("hash", -STALL_MS), ("nap", STALL_MS), ("spin", STALL_MS))
    assert [incident["type"] for incident in found] == [None, None]
    play(subject, ("hash", -int(made["new_threshold_ms"]) - 50))
    assert made["type"] in [incident["type"] for incident in incidents(subject.store)]


def test_code_that_a_type_seldom_ran_will_do_as_the_guard(work):
    subject = trained(work, release())
    (burn,) = play(subject, ("hash", -STALL_MS))
    learned = subject.profile.read_text()
    refine(subject, subject.store, "--accept", burn["id"])
    with_burning = types_of(subject.profile)["handle_hash/burn_cpu"]["functions"]
    subject.profile.write_text(learned)
    edit(subject.profile, "handle_hash", functions=with_burning)
    changes = refine(subject, subject.store, "--accept", burn["id"])
    assert [change["change"] for change in changes if change["type"] == "handle_hash/burn_cpu"] == ["new-type", "note"]
    assert play(subject, ("hash", -STALL_MS)) == []


def test_accepted_untyped_incident_does_not_cover_typed_units(work):
    subject = trained(work, release())
    play(subject, ("spin", STALL_MS), ("hash", -STALL_MS))
    assert "new-type" in kinds_of(refine(subject, subject.store, "--accept", subject.long_incidents()[0]["id"]))
    assert [incident["type"] for incident in play(subject, ("spin", STALL_MS), ("hash", -STALL_MS))] == ["handle_hash"]


def test_new_type_never_hides_an_incident_that_was_not_accepted(work):
    subject = trained(work, release())
    short, long = play(subject, ("nap", STALL_MS), ("nap", STALL_MS + 200))
    (declined,) = accept(subject, long)
    assert declined["change"] == "not-accepted" and "--accept 'take_nap'" in declined["text"]
    refine(subject, subject.store, "--accept", short["id"])
    assert short["elapsed_ms"] < types_of(subject.profile)["take_nap"]["threshold_ms"] < long["elapsed_ms"]
    refine(subject, subject.store, "--accept", "take_nap")
    assert types_of(subject.profile)["take_nap"]["threshold_ms"] > long["elapsed_ms"]
    assert [name for name in types_of(subject.profile) if "nap" in name] == ["take_nap"]


def test_incident_in_ordinary_code_is_accepted_only_by_raising(work):
    def load_with_waits(client):
        for _ in range(60):
            load(client, rounds=1)
            client.ask("wait", 0)

    subject = Subject(work, release()).learn(load_with_waits)
    edit(subject.profile, "handle_wait", threshold_ms=10, learned_threshold_ms=10)
    (slow,) = play(subject, ("wait", STALL_MS))
    (declined,) = accept(subject, slow)
    assert declined["change"] == "not-accepted" and "--raise" in declined["text"]
    refine(subject, subject.store, "--accept", slow["id"], "--raise")
    assert play(subject, ("wait", STALL_MS)) == []


def test_muted_type_raises_nothing_even_after_refining(work):
    subject = trained(work, release())
    edit(subject.profile, "handle_hash", muted=True)
    for _ in range(2):
        assert [incident["type"] for incident in play(subject, ("hash", -STALL_MS), ("nap", STALL_MS))] == [None]
        refine(subject, subject.store)


@pytest.fixture
def old(work):
    """The files of the first format, whose thresholds are 10 ms, with no incident and no histogram."""
    files = SimpleNamespace(profile=work / "profile.json", store=work / "store.db")
    shutil.copyfile(FORMATS / "profile-1.json", files.profile)
    shutil.copyfile(FORMATS / "store-1.sqlite", files.store)
    execute(files, "DELETE FROM latencies")
    execute(files, "DELETE FROM incidents")
    return files


def execute(files, sql, *values):
    with contextlib.closing(sqlite3.connect(files.store)) as database, database:
        database.execute(sql, values)


def add_units(files, name, ms, count):
    execute(files, "INSERT INTO latencies VALUES (1, ?, ?, ?, ?)", name, int(ms * MS), int(1.2 * ms * MS), count)


def add_incident(files, name, ms, limit_ms, **evidence):
    row = "INSERT INTO incidents VALUES ((SELECT count(*) + 1 FROM incidents), 1, 0, 1, 1, ?, ?, ?, 1, 'on-cpu', '', '', ?)"
    execute(files, row, name, ms * MS, limit_ms * MS, json.dumps(evidence))


def threshold(files, name):
    return types_of(files.profile)[name]["threshold_ms"]


def test_thresholds_follow_production_both_ways(old):
    add_units(old, "handle_sum", 8, 10000)
    add_units(old, "handle_square", 8, 10000)
    assert kinds_of(refine(old, old.store)) == ["threshold"] * 2
    assert 17 <= threshold(old, "handle_sum") <= 24
    assert read(old.profile)["loops"][0]["untyped_threshold_ms"] == 10
    execute(old, "DELETE FROM latencies")
    add_units(old, "handle_sum", 0.1, 10000)
    refine(old, old.store)
    assert threshold(old, "handle_sum") == 10


@pytest.mark.parametrize("overruns", [1, 50000])
def test_overruns_in_a_histogram_are_never_hidden(old, overruns):
    add_units(old, "handle_sum", 8, 10000)
    add_units(old, "handle_sum", 12, overruns)
    assert kinds_of(refine(old, old.store)) == ["kept"]
    assert threshold(old, "handle_sum") == 10


def test_incident_at_the_edge_of_a_bucket_is_never_hidden(old):
    add_units(old, "handle_sum", 7, 10000)
    add_units(old, "handle_sum", 9, 5)
    add_incident(old, "handle_sum", 10.5, 10)
    refine(old, old.store)
    assert threshold(old, "handle_sum") == 10


def add_run(files, run):
    execute(files, "INSERT INTO runs (id, started_ns, host, program, program_id)"
                   " SELECT ?, started_ns, host, program, program_id FROM runs WHERE id = 1", run)


def test_incident_accepted_in_one_run_does_not_excuse_an_overrun_in_another(old):
    add_units(old, "handle_sum", 1, 100)
    add_units(old, "handle_sum", 50, 1)
    add_incident(old, "handle_sum", 55, 10)
    add_run(old, 2)
    execute(old, "INSERT INTO latencies SELECT 2, type, from_ns, to_ns, count FROM latencies")
    assert kinds_of(refine(old, old.store, "--accept", 1, "--raise")) == ["not-accepted"]
    execute(old, "DELETE FROM latencies WHERE run = 2")
    refine(old, old.store, "--accept", 1, "--raise")
    assert threshold(old, "handle_sum") == 110


def test_like_incidents_get_one_answer_which_covers_the_longest(old):
    for ms in (50, 90, 70):
        add_incident(old, "handle_sum", ms, 10)
    (declined,) = refine(old, old.store, "--accept", "all")
    assert "threshold of 180 ms" in declined["text"] and "2 shorter incidents" in declined["text"]
    (raised,) = refine(old, old.store, "--accept", "all", "--raise")
    assert raised["new_threshold_ms"] == 180


def test_profile_does_not_grow_with_the_runs_in_a_store(old):
    add_units(old, "handle_sum", 1, 100)
    for run in range(2, 11):
        add_run(old, run)
        execute(old, "INSERT INTO latencies VALUES (?, 'handle_sum', ?, ?, 100)", run, MS + run, 1.2 * MS + run)
    refine(old, old.store)
    assert types_of(old.profile)["handle_sum"]["latencies"] == "1000000-1200000=1000"


def test_hand_edits_survive_and_a_renamed_type_finds_its_histograms(old):
    add_units(old, "handle_square", 8, 1000)
    edit(old.profile, "handle_square", name="squaring", threshold_ms=55)
    assert kinds_of(refine(old, old.store)) == ["kept"]
    add_units(old, "handle_sum", 1, 100)
    for count, name in enumerate(["adding", "summing"], 2):
        edit(old.profile, list(types_of(old.profile))[0], name=name)
        add_units(old, name, 1, 100)
        refine(old, old.store)
        assert types_of(old.profile)[name]["samples"] == 100 * count
    assert threshold(old, "squaring") == 55


def test_accepted_backlog_raises_its_loops_limit(old):
    whole = read(old.profile)
    whole["loops"][0]["longest_backlog_ms"] = 10
    old.profile.write_text(json.dumps(whole))
    for ms in (100, 140):
        add_incident(old, None, ms, 40, queued=[])
    assert kinds_of(refine(old, old.store, "--accept", 2)) == ["not-accepted"]
    (raised,) = refine(old, old.store, "--accept", 1)
    assert (raised["old_threshold_ms"], raised["new_threshold_ms"]) == (40, 120)
    assert read(old.profile)["loops"][0]["longest_backlog_ms"] == 30


def test_mistakes_are_named_and_write_nothing(old, work):
    def refusal(*words, output=work / "new.json"):
        done = perfguard("refine", "-p", old.profile, "-o", output, *words)
        assert done.returncode == 2 and not (work / "new.json").exists()
        return done.stderr

    assert "answers to '7'" in refusal(old.store, "--accept", "7")
    assert "name the store" in refusal()
    assert "it is a database" in refusal(old.store, output=old.store)
    assert "not a perfguard store" in refusal(old.profile)
    execute(old, "UPDATE runs SET program = '/bin/other', program_id = '00'")
    assert "has no run of" in refusal(old.store)


def test_programs_whose_names_only_start_like_a_librarys_are_told_apart(old):
    whole = read(old.profile)
    whole["modules"][0]["path"] = "/opt/app.solver"
    old.profile.write_text(json.dumps(whole))
    execute(old, "UPDATE runs SET program = '/opt/app.sorter', program_id = '00'")
    assert "has no run of" in perfguard("refine", "-p", old.profile, "-o", old.profile, old.store).stderr
