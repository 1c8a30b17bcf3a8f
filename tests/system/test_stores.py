"""Stores that hold incidents, recordings and anomalies together."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import FIXTURES, incidents, perfguard, wait_for_incident
from recordings import busy, ending, record, recordings, report, stacks
from reports import query
from shapes import STALL_MS, Subject, shape

OLD = FIXTURES / "recording" / "version-1"


@pytest.fixture
def store(work):
    return Path(shutil.copy(OLD.with_suffix(".store"), work / "old.db"))


def check_old_incidents(found):
    assert [incident["elapsed_ms"] for incident in found] == [299.664576, 301.759857]


def test_a_recording_joins_incidents_and_scripts_still_see_only_incidents(store):
    record(store, "--", busy(), "spin", 50)
    check_old_incidents(incidents(store))
    folded = perfguard("report", "--format=folded", store)
    assert folded.stdout == OLD.with_suffix(".folded").read_text() and "--recording" in folded.stderr
    assert ending(stacks("--recording=last", store), "busy!heavy")
    text = report(store)
    assert text.startswith("2 incidents in 81 units.") and "busy!heavy" in text
    query(store, "UPDATE recorded_calls SET parent = number")
    check_old_incidents(incidents(store))


def test_no_incident_makes_way_for_a_recording(store, work):
    record(store, "--", busy(), "spin", 20)
    # Stands in for a recording that is larger than the cap.
    query(store, "UPDATE recordings SET command = zeroblob(2000000), bytes = bytes + 2000000")
    server = Subject(work, shape("single_loop.c")).learn()
    server.store = store
    with server.guarded("--store-cap", 1) as client:
        client.ask("nap", 2 * STALL_MS)
    assert wait_for_incident(store, "take_nap")["id"] > 2
    check_old_incidents(incidents(store)[:2])


def test_incidents_make_a_flame_graph(store):
    titles = [element.text for element in ElementTree.fromstring(report("--format=svg", store)).findall(".//{*}title")]
    counts = stacks(store)
    burning = sum(count for stack, count in counts.items() if "single_loop!burn_cpu" in stack)
    assert f"all ({counts.total()} samples, 100.00%)" in titles
    assert any(title.startswith(f"single_loop!burn_cpu ({burning} samples") for title in titles)


def test_anomalies_join_a_store_s_incidents_in_text_and_otherwise_only_when_asked(store):
    record(store, "--", "true")
    query(store, """INSERT INTO anomalies (finding) VALUES ('{"program": "odd one"}')""")
    check_old_incidents(incidents(store))
    assert [line["program"] for line in recordings("--anomalies", store)] == ["odd one"]
    assert "odd one" in report(store)
