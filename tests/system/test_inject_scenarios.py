"""Injected copies of stock servers, under their scenarios' faults."""

import functools
import os
import re
import time
from pathlib import Path

import pytest
import stage
from harness import PERFGUARD, Scenario, wait_for
from test_inject import changed_code, inject, lint, supervisors

MAX_DISTANCE = 3  # As in scripts/score.


def is_diagnosed(store, fault, start, end):
    return any(
        incident.overlaps(start, end) and re.fullmatch(fault.cause, incident.cause)
        and incident.distance(fault.culprit) in range(MAX_DISTANCE + 1)
        for incident in stage.read_incidents(PERFGUARD, store)
    )


@pytest.mark.parametrize("name", ["redis", "nginx"])
def test_an_injected_server_replies_rightly_and_each_fault_is_diagnosed(work, name):
    scenario = Scenario(name, work)
    # Traced to the end, or a busy machine could spend all of the tracing on the server's start.
    with scenario.serving(PERFGUARD, "learn", "--trace", 600, "-o", scenario.profile, "--"):
        scenario.do("load", 3)
    scenario.do("setup")
    original = scenario.do("command").splitlines()[0]
    copy = work / Path(original).name
    inject(scenario.profile, original, copy)
    assert lint(copy) == lint(original)

    # The scenario appends its own command, whose first word this drops.
    launcher = ["env", f"PERFGUARD_STORE={scenario.store}", "sh", "-c", 'shift; exec "$0" "$@"', copy]
    with scenario.serving(*launcher) as server:
        assert os.readlink(f"/proc/{server.pid}/exe") == str(copy)
        scenario.do("load", 1)
        for fault in scenario.faults:
            start = time.time()
            scenario.do("fault", fault.name)
            diagnosed = functools.partial(is_diagnosed, scenario.store, fault, start, time.time())
            wait_for(diagnosed, f"the diagnosis of {fault.name}, after:\n{scenario.log.read_text()}")
        assert changed_code(server.pid) == []
    wait_for(lambda: not supervisors(scenario.store), "the supervisor to leave")
