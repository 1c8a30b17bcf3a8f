"""The blame for a long unit follows its time, wherever in the unit that was spent."""

import pytest
from harness import compiled, incidents
from shapes import Subject, shape


@pytest.mark.parametrize("kind, culprit", [("phases", "long_units!evaluate"), ("load", "plugin!plugin_stall")])
def test_later_and_longer_phase_is_blamed(work, kind, culprit):
    """Samples thin out as a unit goes on, and it may go on in a library that was not loaded when it began."""
    server = Subject(work, shape("long_units.c"), compiled("shapes/plugin.c", "-shared", "-fPIC")).learn()
    with server.guarded() as client:
        client.ask_ordinary()
        client.ask(kind, 1000)
        client.ask_ordinary()
    longest = max(incidents(server.store), key=lambda incident: incident["elapsed_ms"])
    assert longest["culprit"] == culprit
