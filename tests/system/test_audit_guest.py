"""audit, on the kernel's hardware path, where it must find the emulated PMU's habits by itself."""

import json

import pytest

from guest import run_in_guest

UNSUPPORTED = "r3fff"
EIGHT = ",".join(f"armv8_pmuv3/event=8,name=copy{i}/u" for i in range(8))
COMMANDS = {
    "audit": f"perfguard audit --format=json -e instructions,cycles,{UNSUPPORTED} 2>/dev/null",
    "stat": f"perfguard stat --format=json -e instructions:u,{UNSUPPORTED} true",
    "events": f"perfguard audit events --format=json -r2 -e {EIGHT} true 2>/dev/null",
}


@pytest.fixture(scope="module", name="printed")
def boot():
    return run_in_guest(COMMANDS)


@pytest.fixture(name="found")
def parse_audit(printed):
    return {line["event"]: line for line in map(json.loads, printed["audit"].splitlines())}


def test_counts_are_exact_and_an_unsupported_raw_event_is_dead(found):
    assert (found["instructions"]["verdict"], found["instructions"]["error"]) == ("exact", 0)
    assert found[UNSUPPORTED]["verdict"] == "dead"


def test_sampled_cycles_have_no_skid_while_instructions_lose_most_samples(found):
    cycles = found["cycles"]["skid"]["plain"]
    assert cycles["overshoot"]["p90"] == 0 and cycles["missing_share"] < 0.01
    assert found["instructions"]["skid"]["plain"]["missing_share"] > 0.5


def test_unfiltered_collection_is_far_off_beside_a_noisy_process(found):
    ways = {(way["filter"], way["mode"]): way for way in found["instructions"]["collection"]}
    for mode in "polling", "sampling":
        assert ways["none", mode]["error"] > 0.3
        assert abs(ways["switch", mode]["error"]) < 0.001
    assert ways["interrupt", "sampling"]["mixed_share"] > 0.1


def test_multiplexing_errs_more_where_the_rate_changes(found):
    steady, phased = found["instructions"]["multiplexing"]
    assert steady["running_share"] < 0.3
    assert steady["worst_error"] < 0.01 < phased["worst_error"]


def test_stat_carries_the_verdicts(printed):
    assert [event["trust"] for event in json.loads(printed["stat"])["events"].values()] == ["exact", "dead"]


def test_events_are_split_into_groups_that_fit_the_six_counters(printed):
    assert [json.loads(line)["group"] for line in printed["events"].splitlines()] == [1] * 6 + [2] * 2
