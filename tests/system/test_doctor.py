"""doctor must agree with what really happens, however it is confined."""

import json
import os
import subprocess

import pytest

from harness import PERFGUARD, perfguard
from safety import confined

pytestmark = pytest.mark.quick

NOBODY = "nobody" if os.geteuid() == 0 else None


def doctor(*restrictions, **options):
    argv = [*confined(*restrictions), PERFGUARD, "doctor", "--format=json"]
    done = subprocess.run(argv, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    found = {line["facility"]: line for line in map(json.loads, done.stdout.splitlines())}
    assert all(line["works"] != bool(line["remedy"]) for line in found.values()), found
    return found


@pytest.mark.parametrize("user", [None, NOBODY])
def test_it_agrees_with_stat(user):
    found = doctor(user=user)
    for facility, event in ("perf-events", "task-clock"), ("kernel-events", "faults:k"), ("live-counters", "cycles"):
        done = perfguard("stat", "--format=json", "-e", event, "true", user=user)
        counts = done.returncode == 0 and json.loads(done.stderr)["events"][event]["count"] is not None
        assert found[facility]["works"] == counts
    assert found["simulator"]["works"]


@pytest.mark.needs("perf-events", "paranoid-2", "unfiltered")
def test_it_names_the_level_of_paranoia_that_each_facility_needs():
    found = doctor(user=NOBODY)
    assert found["perf-events"]["works"] and found["sampling"]["works"]
    assert "perf_event_paranoid=1" in found["kernel-events"]["remedy"]
    assert "perf_event_paranoid=0" in found["cpu-events"]["remedy"]


@pytest.mark.parametrize("action", ["refuse", "kill"])
@pytest.mark.parametrize("call, lost", [("perf_event_open", ["perf-events", "sampling"]), ("ptrace", ["ptrace", "attach"])])
def test_it_outlives_a_filter_and_names_the_call(action, call, lost):
    found = doctor(f"{action}={call}")
    assert not any(found[facility]["works"] for facility in [*lost, "seccomp"])
    assert call in found[lost[0]]["remedy"] and found["code-writing"]["works"]


@pytest.mark.needs("root")
def test_it_sees_the_filter_of_a_user_with_many_groups():
    assert not doctor("refuse=perf_event_open", extra_groups=[*range(60000, 62000)])["seccomp"]["works"]


def test_it_tells_how_code_can_be_written():
    assert "/proc/self/mem" in doctor("mdwe")["code-writing"]["detail"]
    assert "MemoryDenyWriteExecute" in doctor("mdwe", "refuse=pwrite64")["code-writing"]["remedy"]


def test_the_text_has_each_facility_once():
    names = [line.split()[0] for line in perfguard("doctor").stdout.splitlines() if not line.startswith(" ")]
    assert names == list(doctor())
