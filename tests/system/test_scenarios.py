"""Stock programs, from learning to diagnosis. Counting their false alarms is for scripts/score and the soak."""

import os
import subprocess
import threading

import pytest
from harness import PERFGUARD, ROOT, SCENARIOS, Scenario, perfguard, wait_for_incident

NAMES = sorted(path.name for path in SCENARIOS.iterdir() if os.access(path, os.X_OK))


@pytest.mark.parametrize("name", NAMES)
def test_every_reply_is_right_and_every_fault_is_diagnosed(name):
    score = [ROOT / "scripts" / "score", "--perfguard", PERFGUARD, "--learn", "8", "--quiet", "1", "--any-alarms", name]
    done = subprocess.run(score, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def type_names(scenario):
    shown = perfguard("show", scenario.profile).stdout
    table = shown.split("threshold\n")[1].split("\n\n")[0]
    return [row.split()[0] for row in table.splitlines()], shown


def election_percent(shown):
    return float(shown.split("elected the right type for ")[1].split("%")[0])


def test_redis_commands_are_types_and_a_hang_is_reported_while_it_lasts(work):
    redis = Scenario("redis", work)
    redis.train()
    names, shown = type_names(redis)
    assert {"GET:getCommand", "SET:setCommand", "DEL:delCommand", "EVAL:evalCommand"} <= set(names)
    assert election_percent(shown) >= 99
    assert "fragment" in shown.split("Sites:")[1]

    with redis.guarded():
        command = ["redis-cli", "-p", str(redis.port), "DEBUG", "SLEEP", "5"]
        sleeper = threading.Thread(target=subprocess.run, args=[command], kwargs={"capture_output": True})
        sleeper.start()
        during = wait_for_incident(redis.store, "debugCommand", finished=False)
        assert sleeper.is_alive()
        sleeper.join()
        after = wait_for_incident(redis.store, "debugCommand")
    assert after["id"] == during["id"] and during["elapsed_ms"] < 5000 <= after["elapsed_ms"] + 1
    assert (after["type"], after["new_path"], after["cause"]) == (None, True, "blocked")
    assert "blocked on clock_nanosleep in debugCommand" in redis.log.read_text()


def test_a_huge_request_has_the_type_of_its_small_relatives(work):
    redis = Scenario("redis-mixed", work)
    redis.train()
    with redis.guarded():
        redis.do("load", 0)  # a command's first use runs code of its own, and may be a type apart
        redis.do("fault", "del")
        redis.do("fault", "lua")
    print(perfguard("show", redis.profile).stdout)  # pytest shows it if the test fails
    assert wait_for_incident(redis.store, "delGenericCommand")["type"].endswith("delCommand")
    assert wait_for_incident(redis.store, "evalGenericCommand")["type"].endswith("evalCommand")


def test_nginx_requests_are_told_apart(work):
    nginx = Scenario("nginx", work)
    nginx.train()
    names, shown = type_names(nginx)
    assert any("deflate" in name for name in names), shown
    assert election_percent(shown) >= 99
