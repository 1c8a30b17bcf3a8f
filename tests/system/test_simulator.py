"""The simulated PMU, through stat and record."""

import json
import shutil
import signal
import subprocess

import pytest
from harness import PERFGUARD, SCRATCH, compiled, perfguard, started, wait_for

TURNS = 100000
EACH_TURN = {
    "instructions": 20,
    "loads": 7,
    "stores": 9,
    "branches": 8,
    "conditional-branches": 3,
    "calls": 2,
    "indirect-calls": 1,
    "returns": 2,
}
INSTRUCTIONS = 20 * TURNS + 6


@pytest.fixture(autouse=True)
def no_audit(work, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(work))


def counted():
    return compiled("simulator/counted.S", "-nostdlib", "-static", f"-DTURNS={TURNS}")


def bound(*arguments):
    return [compiled("simulator/bound.c"), *arguments]


def blocks(*arguments):
    done = perfguard("stat", "--simulate", "--format=json", *arguments)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stderr.splitlines()]


def counts(events, command, *options):
    (block,) = blocks("-e", events, *options, "--", *command)
    assert {event["source"] for event in block["events"].values()} == {"simulated"}
    return {name: event["count"] for name, event in block["events"].items()}


def growth(events, shorter, longer):
    """What the longer run adds, so that starting and ending cancel out."""
    before, after = counts(events, shorter), counts(events, longer)
    return [after[name] - before[name] for name in events.split(",")]


def folded(work, *arguments):
    done = perfguard("record", "--simulate", "-o", work / "samples.db", *arguments)
    assert done.returncode == 0, done.stderr
    lines = perfguard("report", "--format=folded", work / "samples.db").stdout.splitlines()
    pairs = (line.rsplit(" ", 1) for line in lines)
    return [([frame.split("!")[-1] for frame in stack.split(";")], int(count)) for stack, count in pairs]


@pytest.mark.parametrize("models", ["", ",branch-misses,cache-misses"])
def test_hand_counted_loop_is_counted_exactly(models):
    expected = {name: each * TURNS for name, each in EACH_TURN.items()} | {"instructions": INSTRUCTIONS, "syscalls": 1}
    assert counts(",".join(expected) + models, [counted()]).items() >= expected.items()


def test_each_event_counts_the_same_alone():
    for name in "stores", "loads", "conditional-branches":
        assert counts(name, [counted()]) == {name: EACH_TURN[name] * TURNS}


def test_counting_by_single_steps_agrees_with_counting_by_blocks():
    """An interrupt at every instruction keeps the tool off its quick path."""
    events = perfguard("stat", "--simulate", "--list").stdout.replace("interrupts", "").split()
    by_blocks, by_steps = (
        counts(",".join(events), bound("memory", 200000), f"--sim-interrupt-period={period}") for period in (1000000, 1)
    )
    assert by_blocks == by_steps and all(by_blocks[event] for event in events if event != "return-misses")


@pytest.mark.parametrize("kind", ["l1-cache", "memory", "branches", "compute"])
def test_bound_fixture_gets_its_verdict_and_no_ipc(kind):
    (block,) = blocks("--", *bound(kind))
    assert (block["verdict"], block["ipc"]) == (kind, None)


@pytest.mark.parametrize("kib, levels", [(16, 0), (256, 1), (4096, 2), (16384, 3)])
def test_sweep_misses_just_the_caches_that_are_too_small(kib, levels):
    events = "L1-dcache-load-misses,LLC-loads,LLC-load-misses,dTLB-load-misses"
    *caches, tlb = growth(events, bound("sweep", 320000, kib), bound("sweep", 960000, kib))
    assert caches == pytest.approx([640000] * levels + [0] * (3 - levels), abs=100)
    assert tlb == pytest.approx(10000 if kib > 8192 else 0, abs=100)


def test_half_of_all_coin_tosses_are_mispredicted():
    assert growth("branch-misses", bound("branches", 100000), bound("branches", 900000)) == [pytest.approx(400000, rel=0.02)]


def test_page_that_is_given_back_faults_again():
    assert growth("page-faults", bound("faults", 1000), bound("faults", 3000)) == [2000]


def test_counts_follow_threads_forks_and_execs_whatever_is_closed():
    family = compiled("simulator/family.c")
    assert growth("indirect-calls", [family, 100000], [family, 300000]) == [pytest.approx(5 * 200000, abs=10)]


def test_cycles_are_unknown_and_a_misspelling_is_an_error():
    assert counts("cycles,instructions:k,calls", [counted()]) == {"cycles": None, "instructions:k": None, "calls": 2 * TURNS}
    done = perfguard("stat", "--simulate", "-e", "return-mises", "--", "true")
    assert done.returncode == 125 and "return-misses" in done.stderr


def test_planted_overcount_is_added_exactly():
    planted = ["--sim-fault-extra=7", "--sim-interrupt-extra=stores=3", "--sim-interrupt-period=1,000", "--sim-dead=calls"]
    assert counts("instructions,stores,calls,page-faults,interrupts", [counted()], *planted) == {
        "page-faults": 2,  # The buffer and the stack.
        "interrupts": INSTRUCTIONS // 1000,
        "instructions": INSTRUCTIONS + 2 * 7,
        "stores": 9 * TURNS + 3 * (INSTRUCTIONS // 1000),
        "calls": 0,
    }


def test_noise_follows_its_seed():
    first, again, other = (
        counts("instructions", [counted()], "--sim-noise=100000", f"--sim-seed={seed}")["instructions"] for seed in (1, 1, 2)
    )
    assert first == again != other
    assert INSTRUCTIONS < first <= INSTRUCTIONS + 3 * 100000


@pytest.mark.parametrize("option", ["--sim-skid=9-3", "--sim-skid=-1", "--sim-dead=cycles", "--sim-noise=loads=x"])
def test_bad_option_is_refused(option):
    done = perfguard("stat", "--simulate", option, "--", "echo", "ran")
    assert done.returncode == 125 and not done.stdout


def test_intervals_add_up_to_the_whole():
    command = bound("compute", 30000000)
    intervals = blocks("-e", "branches", "-I", 10, "--", *command)
    parts = [block["events"]["branches"]["count"] or 0 for block in intervals]
    assert sum(part > 0 for part in parts) > 1
    assert sum(parts) == counts("branches", command)["branches"]


@pytest.mark.parametrize(
    "event, period, skid, leaf",
    [("returns", 100, 0, "leaf"), ("calls", 100, 0, "_start"), ("calls", 100, 1, "leaf"), ("calls", 100, 2, "_start")],
)
def test_every_sample_falls_on_its_instruction(work, event, period, skid, leaf):
    stacks = folded(work, "-e", event, "-c", period, f"--sim-skid={skid}", "--", counted())
    assert [(stack[-1], count) for stack, count in stacks] == [(leaf, 2 * TURNS // period)]
    assert "_start" in stacks[0][0]


def test_modelled_event_is_sampled_with_whole_stacks(work):
    stacks = folded(work, "-e", "L1-dcache-load-misses", "-c", 1000, "--", *bound("sweep", 500000, 256))
    assert sum(count for stack, count in stacks if stack[-2:] == ["main", "read_in_order"]) == 500


def test_program_keeps_its_streams_and_status():
    done = perfguard("stat", "--simulate", "--", "sh", "-c", "tr a-z A-Z; exit 7", input="quiet")
    assert (done.returncode, done.stdout) == (7, "QUIET")
    assert "simulated" in done.stderr


def test_program_outlives_its_reader(work):
    script = "touch ready; while [ ! -e go ]; do sleep 0.1; done; /bin/true && touch done"
    with started(PERFGUARD, "stat", "--simulate", "--", "sh", "-c", script, cwd=work) as process:
        wait_for((work / "ready").exists, "the program to start")
        process.send_signal(signal.SIGKILL)
        process.wait()
        (work / "go").touch()
        wait_for((work / "done").exists, "the program to finish")


def test_installed_copy_finds_its_tool_and_a_lone_one_says_it_is_missing(work):
    prefix = work / "odd: name"
    (prefix / "bin").mkdir(parents=True)
    argv = [shutil.copy(PERFGUARD, prefix / "bin"), "stat", "--simulate", "-e", "calls", "--", "env", counted()]
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert done.returncode == 125 and "cannot find the simulated PMU" in done.stderr
    shutil.copytree(SCRATCH / "sim", prefix / "bin" / "sim")
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "calls" in done.stderr
