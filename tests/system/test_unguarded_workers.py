"""Workers that the agent could not follow."""

import pytest
from harness import PERFGUARD, compiled, started
from living import wait_until_said, with_cache

WARNING = "without the agent"


@pytest.mark.parametrize("command", ["run", "learn"])
def test_a_worker_that_lost_the_agent_is_named(work, command):
    script = f"{compiled('safety/launcher.c')} /bin/bash -c 'echo worker $$ >&2; sleep 60; true'; true"
    argv = [PERFGUARD, command, "-o", work / "output", "--", "/bin/bash", "-c", script]
    with (work / "log").open("w") as log, started(*argv, stderr=log, env=with_cache(work)) as process:
        wait_until_said(work / "log", WARNING, process)
    said = (work / "log").read_text()
    assert f"process {said.split('worker ')[1].split()[0]} goes unguarded" in said and "perfguard attach" in said


def test_a_worker_that_kept_it_and_a_helper_are_no_news(work):
    script = "sleep 3 & env -i /bin/bash -c 'sleep 3; true'; true"
    argv = [PERFGUARD, "run", "-o", work / "output", "--", "/bin/bash", "-c", script]
    with (work / "log").open("w") as log, started(*argv, stderr=log, env=with_cache(work)) as process:
        assert process.wait(60) == 0
    assert WARNING not in (work / "log").read_text()
