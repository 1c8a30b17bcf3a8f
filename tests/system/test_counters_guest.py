"""stat and the meter, on the kernel's hardware path."""

import json

import pytest

from guest import run_in_guest

STAT = "perfguard stat --format=json"
TWELVE = ",".join(f"armv8_pmuv3/inst_retired,name=copy{i}/u" for i in range(12))
EIGHT = ",".join(["instructions:u"] * 8)
FULL = "{cycles:u," + ",".join(["instructions:u"] * 6) + "}"
WATCHDOG = "/proc/sys/kernel/nmi_watchdog"
COMMANDS = {
    "short": f"{STAT} -e instructions:u count_down 1000000",
    "long": f"{STAT} -e instructions:u,r8:u,armv8_pmuv3/event=8/u,INST_RETIRED:u count_down 9000000",
    "default": f"{STAT} count_down 9000000",
    "multiplexed": f"{STAT} -e {TWELVE} count_down 200000000",
    "intervals": f"{STAT} -I 100 -e {TWELVE} count_down 200000000",
    "crowded out": f"{STAT} -e {TWELVE} count_down 1",
    "big group": f"perfguard stat -e '{{{EIGHT}}}' count_down 1; echo status $?",
    "weak group": f"{STAT} -e '{{{EIGHT}}}:W' count_down 100000000",
    "full group": f"echo 0 >says; mount --bind says {WATCHDOG}; {STAT} -e '{FULL}' count_down 1000",
    "watchdog": f"echo 1 >says; {STAT} -e '{FULL}' count_down 1000",
    "watchdog, weak": f"{STAT} -e '{FULL}:W,instructions:u' count_down 100000000; umount {WATCHDOG}",
    "sampled": "take_samples cycles:u 1000000 ps count_down 50000000",
    "with counts": "take_samples cycles:u,instructions:u 1000000 c sh -c 'count_down 100000000; count_down 100000000; :'",
    "traced": f"mount -t tracefs none /sys/kernel/tracing; {STAT} -e sched:sched_process_fork sh -c '(:); (:); :'",
    "barred": "echo 3 >/proc/sys/kernel/perf_event_paranoid; su nobody -c 'perfguard stat true'; echo status $?",
    "unprivileged": f"echo 2 >/proc/sys/kernel/perf_event_paranoid; su nobody -c '{STAT} count_down 9000000'",
    "throttled": "echo 1000 >/proc/sys/kernel/perf_event_max_sample_rate; "
    "take_samples cycles:u 100000 - count_down 50000000",
}


@pytest.fixture(scope="module", name="printed")
def boot():
    return run_in_guest(COMMANDS, "counters/count_down.c", "counters/take_samples.c")


def counts(text):
    return [event["count"] for event in json.loads(text)["events"].values()]


def test_a_loop_is_counted_exactly_under_every_spelling(printed):
    assert counts(printed["long"]) == [counts(printed["short"])[0] + 16_000_000] * 4


def test_the_default_events_give_an_ipc(printed):
    assert json.loads(printed["default"])["ipc"] == pytest.approx(1, rel=0.01)


def test_events_that_take_turns_are_scaled_and_say_so(printed):
    assert counts(printed["multiplexed"]) == pytest.approx([400e6] * 12, rel=0.01)
    assert {event["state"] for event in json.loads(printed["multiplexed"])["events"].values()} == {"scaled"}


def test_each_interval_is_scaled_by_itself(printed):
    assert counts(printed["intervals"].splitlines()[1]) == pytest.approx([100e6] * 12, rel=0.03)


def test_an_event_that_never_had_a_turn_is_unknown(printed):
    found = counts(printed["crowded out"])
    assert None in found and 0 not in found


def test_a_group_that_cannot_fit_is_refused_unless_it_is_weak(printed):
    assert "smaller groups" in printed["big group"] and "status 125" in printed["big group"]
    assert counts(printed["weak group"])[0] == pytest.approx(200e6, rel=0.01)


def test_a_group_that_needs_the_watchdogs_counter_is_warned_of_unless_it_is_weak(printed):
    """The guest has no watchdog that holds a counter. It is made to say that it has none, and then that it has one."""
    assert None not in counts(printed["full group"])
    assert "nmi_watchdog=0" in printed["watchdog"]
    members = list(json.loads(printed["watchdog, weak"])["events"].values())[:-1]
    assert len({member["running_share"] for member in members}) > 1  # They took their turns apart.


def test_each_overflow_gives_a_sample_with_a_stack_and_no_false_claim_of_precision(printed):
    told = json.loads(printed["sampled"])
    assert (told["samples"], told["stacks"], told["lost"], told["event"], told["precision"]) == (100, 100, 0, "cycles:u", 0)


def test_children_are_sampled_with_counts_where_the_kernel_cannot_inherit_that(printed):
    told = json.loads(printed["with counts"])
    assert told["threads"] >= 2 and told["samples"] > 320
    assert told["ranges"][1] == pytest.approx([1e6, 1e6], rel=0.01)


def test_a_tracepoint_is_counted(printed):
    assert counts(printed["traced"]) == [2]


def test_throttling_is_reported(printed):
    told = json.loads(printed["throttled"])
    assert told["throttles"] > 0 and told["samples"] < 1000


def test_without_root_the_users_part_is_counted(printed):
    events = json.loads(printed["unprivileged"])["events"]
    assert events["instructions"]["count"] == pytest.approx(18e6, rel=0.01)
    assert events["context-switches"]["count"] != 0


def test_a_refusal_names_the_setting_to_change(printed):
    assert "perf_event_paranoid=2" in printed["barred"] and "status 125" in printed["barred"]
    assert "CAP_PERFMON" not in printed["barred"], "Debian's level 3 takes CAP_SYS_ADMIN"
