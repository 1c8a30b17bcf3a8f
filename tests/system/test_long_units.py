"""The blame for a long unit follows its time, wherever in the unit that was spent."""

import json
import os
import signal

import pytest
from harness import PERFGUARD, compiled, incidents, started, wait_for_incident
from shapes import STALL_MS, Subject, shape


@pytest.fixture
def server(work):
    return Subject(work, shape("long_units.c"), compiled("shapes/plugin.c", "-shared", "-fPIC")).learn()


def incident_of(server, kind, ms):
    with server.guarded() as client:
        client.ask_ordinary()
        client.ask(kind, ms)
        client.ask_ordinary()
    return max(incidents(server.store), key=lambda incident: incident["elapsed_ms"])


@pytest.mark.parametrize("kind, culprit", [("phases", "long_units!evaluate"), ("load", "plugin!plugin_stall")])
def test_later_and_longer_phase_is_blamed(server, kind, culprit):
    """Samples thin out as a unit goes on, and it may go on in a library that was not loaded when it began."""
    assert incident_of(server, kind, 1000)["culprit"] == culprit


def test_unit_of_two_types_is_named_after_the_slow_one(server):
    profile = json.loads(server.profile.read_text())
    for kind in profile["types"]:
        kind["threshold_ms"] = 20 if kind["name"] == "handle_sum" else 50
    server.profile.write_text(json.dumps(profile))
    incident = incident_of(server, "both", STALL_MS)
    assert (incident["type"], incident["threshold_ms"]) == ("handle_sum", 20)


def test_sleeping_threads_do_not_crowd_out_the_holder_of_a_lock(server):
    first, *_ = incident_of(server, "locked", 2 * STALL_MS)["other_threads"]
    assert "long_units!hold_lock" in first["stack"]


@pytest.mark.parametrize("offset_s", [-5, 5])
@pytest.mark.needs("time-namespaces")
def test_samples_keep_their_times_in_a_time_namespace(server, offset_s):
    unshare = ["unshare", "--time", f"--monotonic={offset_s}", "--fork", "--kill-child"]
    with started(*unshare, PERFGUARD, "run", "-p", server.profile, "-o", server.store, "--", *server.command) as process:
        with server.client() as client:
            client.ask_ordinary()
            client.ask("sum", -STALL_MS)
            incident = wait_for_incident(server.store, "burn_cpu")
        os.killpg(process.pid, signal.SIGTERM)
    assert 0 < incident["first_stack_ms"] < incident["elapsed_ms"]
