"""stat and the meter, on events that every kernel has."""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from capabilities import has, need
from harness import BUILD, PERFGUARD, ROOT, compiled, perfguard, started, wait_for
from pmus import fake_hybrid, fake_pmu

NOBODY = "nobody" if os.geteuid() == 0 else None
pytestmark = pytest.mark.needs("perf-events")


@pytest.fixture(autouse=True)
def own_cache(work, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(work))


def worker():
    return compiled("counters/work.c", "-no-pie")


def tick():
    """A breakpoint that counts the worker's calls exactly."""
    need("breakpoints")
    symbols = subprocess.run(["nm", worker()], capture_output=True, text=True, check=True).stdout
    return f"mem:0x{re.search(r'([0-9a-f]+) T tick', symbols)[1]}:x"


def blocks(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


def stat(*arguments, **options):
    done = perfguard("stat", "--format=json", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return blocks(done.stderr)


def count(block, event):
    return block["events"][event]["count"]


def sample(*arguments, **options):
    program = compiled("counters/take_samples.c", f"-I{ROOT}/src", f"{BUILD}/src/libcore.a",  "-lm")
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("user", [None, NOBODY])
def test_counts_follow_threads_and_children(user):
    event = tick()
    [block] = stat("-e", f"{{{event},page-faults}}", "-e", "cs", "--", worker(), 2, 2, 1000, user=user)
    assert count(block, event) == 5000
    assert 5000 <= count(block, "page-faults") < 5500
    assert count(block, "cs") > 0


@pytest.mark.quick
def test_the_default_events_are_never_a_false_zero():
    [block] = stat("--", worker(), 0, 0, 100)
    assert count(block, "task-clock") > 0 and block["events"]["task-clock"]["source"] == "software"
    assert count(block, "cycles") != 0
    if not has("counters"):
        assert block["events"]["cycles"]["state"] == "not supported"
        assert block["verdict"] == "unknown" and "--simulate" in "".join(block["advice"])


def test_warm_up_runs_stay_out_of_the_mean_and_the_spread(work):
    event = tick()
    script = f"echo >>runs; exec {worker()} 0 0 $(($(wc -l <runs) * 10))"
    [block] = stat("-e", event, "-r", 3, "--warm-up", 2, "--", "sh", "-c", script, cwd=work)
    assert (block["runs"], count(block, event), block["events"][event]["deviation"]) == (3, 40, 10)


def test_times_are_spelled_as_events():
    [block] = stat("-e", "duration_time,user_time,system_time", "sleep", 0.2)
    assert count(block, "duration_time") >= 2e8 > count(block, "user_time") + count(block, "system_time")


def test_intervals_add_up_to_the_whole():
    event = tick()
    found = stat("-e", event, "-I", 20, "--", "sh", "-c", f"{worker()} 0 0 100; sleep 0.5; {worker()} 0 0 200; :")
    ends = [block["interval_end_s"] for block in found]
    assert len(found) > 1 and ends == sorted(ends)
    assert sum(count(block, event) for block in found) == 300


def is_counting(counter):
    """Intervals are printed only once every thread's events are open."""
    return counter.stderr.readline().startswith("{")


def test_a_running_process_is_counted_in_every_thread_until_it_ends():
    event = tick()
    with started(worker(), 3, 1, 100, "wait", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        target.stdout.readline()
        argv = PERFGUARD, "stat", "--format=json", "-e", event, "-I", 50, "-p", target.pid
        with started(*argv, stderr=subprocess.PIPE, text=True) as counter:
            assert is_counting(counter)
            target.stdin.close()
            assert sum(count(block, event) for block in blocks(counter.stderr.read())) == 500
            assert counter.wait() == 0


def test_counting_a_process_ends_with_a_signal_or_a_command_and_leaves_it_running():
    with started("sleep", 600) as target:
        assert stat("-p", target.pid, "--", "true")[0]["title"] == f"process {target.pid}"
        argv = PERFGUARD, "stat", "--format=json", "-I", 50, "-p", target.pid
        with started(*argv, stderr=subprocess.PIPE, text=True) as counter:
            assert is_counting(counter)
            counter.send_signal(signal.SIGINT)
            assert counter.wait(30) == 0
        assert target.poll() is None


def test_the_program_keeps_its_streams_signals_and_limits():
    script = "cat; grep -e SigBlk -e SigIgn /proc/self/status; ulimit -n; ls /proc/self/fd"
    prefix = "prlimit", "--nofile=100:"
    alone = subprocess.run([*prefix, "sh", "-c", script], input="in\n", capture_output=True, text=True, check=True)
    argv = [*prefix, PERFGUARD, "stat", "-r", "2", "--", "sh", "-c", script]
    counted = subprocess.run(argv, input="in\n", capture_output=True, text=True, check=True)
    assert counted.stdout == alone.stdout + alone.stdout.removeprefix("in\n")


@pytest.mark.quick
def test_it_exits_as_the_program_does(work):
    (work / "plain").write_text("")
    (work / "script").write_text("#!/no/such/shell\n")
    (work / "script").chmod(0o755)
    assert perfguard("stat", "sh", "-c", "exit 7").returncode == 7
    assert perfguard("stat", "sh", "-c", "kill -USR1 $$").returncode == -signal.SIGUSR1
    for command, status in ("no-such-program", 127), (work / "plain", 126), (work / "script", 127):
        done = perfguard("stat", "--", command)
        assert done.returncode == status and "cannot run" in done.stderr and "task-clock" not in done.stderr


def test_a_signal_reaches_the_program_and_ends_the_repeats(work):
    argv = PERFGUARD, "stat", "--format=json", "-r", 50, "--", "sh", "-c", "echo >>runs; exec sleep 600"
    with started(*argv, cwd=work, stderr=subprocess.PIPE, text=True) as counter:
        wait_for((work / "runs").exists, "the first run")
        counter.terminate()
        assert blocks(counter.stderr.read())[0]["runs"] == 1
        assert counter.wait() == -signal.SIGTERM


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["-e", "page-fautls"], "Did you mean page-faults"),
        (["-e", ""], "name is missing"),
        (["-e", "cs," * 2000 + "cs"], "1024 events"),
        (["-r", "0"], "whole number"),
        (["-r", "2", "-I", "10"], "cannot be combined"),
        (["-p", "2147483647"], "no process"),
        (["--format=xml"], "text or json"),
        (["-o", "/no/such/folder/file"], "cannot write"),
    ],
)
def test_bad_input_runs_nothing_and_loses_nothing(arguments, words, work):
    (work / "out").write_text("earlier counts")
    done = perfguard("stat", "-o", "out", *arguments, "--", "touch", "ran", cwd=work)
    assert done.returncode == 125 and words in done.stderr
    assert not (work / "ran").exists() and (work / "out").read_text() == "earlier counts"


def test_output_replaces_the_file_and_a_full_disk_is_an_error(work):
    (work / "out").write_text("x" * 100000)
    assert stat("-o", work / "out", "--", "true") == []
    assert count(json.loads((work / "out").read_text()), "page-faults") > 0
    assert perfguard("stat", "-o", "/dev/full", "--", "true").returncode == 125


@pytest.mark.parametrize("action", ["refuse", "kill"])
def test_a_seccomp_filter_is_named(action):
    argv = [compiled("safety/confine.c"), f"{action}=perf_event_open", "--", PERFGUARD, "stat", "true"]
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert done.returncode == 125 and "seccomp" in done.stderr and "--simulate" in done.stderr


@pytest.mark.needs("perf")
def test_page_faults_agree_with_perf():
    command = [str(worker()), "2", "2", "2000"]
    peer = subprocess.run(["perf", "stat", "-x;", "-e", "faults:u", *command], capture_output=True, text=True, check=True)
    assert count(stat("-e", "faults:u", *command)[0], "faults:u") == pytest.approx(int(peer.stderr.split(";")[0]), rel=0.01)


@pytest.mark.parametrize("user", [None, NOBODY])
def test_every_nth_event_of_each_thread_gives_a_sample_with_its_counts(user):
    pinned = "taskset", "-c", min(os.sched_getaffinity(0))
    told = sample(f"{tick()},page-faults", 10, "c", *pinned, worker(), 0, 0, 1000, user=user)
    assert (told["samples"], told["lost"], told["total"], told["disorders"]) == (100, 0, 1000, 0)
    assert told["ranges"][0] == [10, 10] and told["ranges"][1][0] == 10


def test_samples_of_threads_and_children_come_in_order_with_stacks():
    told = sample(tick(), 1, "s", worker(), 2, 2, 1)
    assert [told[key] for key in ("samples", "stacks", "threads", "forks", "exits", "disorders")] == [5, 5, 5, 4, 5, 0]


@pytest.mark.needs("lost-counts")
def test_samples_that_find_the_ring_full_are_reported_as_lost():
    told = sample(tick(), 1, "sl", worker(), 0, 0, 3000)
    assert told["lost"] > 0 and told["samples"] + told["lost"] == pytest.approx(3000, abs=2)


def test_sampling_cycles_works_with_or_without_a_pmu():
    told = sample("cycles", 1000000, "p", worker(), 0, 0, 30000)
    assert told["event"] in ("cycles", "cpu-clock") and told["samples"] > 0


def test_a_dead_pmu_gives_unknown_counts_and_sampling_falls_back_to_the_clock():
    [block] = stat("-e", "cycles,instructions,branch-misses", "true", env=fake_pmu("dead"))
    assert [(event["count"], event["trust"]) for event in block["events"].values()] == [(None, "dead")] * 3
    assert sample("cycles", 1000000, "p", "true", env=fake_pmu("dead"))["event"] == "cpu-clock"
    assert re.search(r"live-counters +no +cycles opens", perfguard("doctor", env=fake_pmu("dead")).stdout)


def test_the_two_kinds_of_core_of_a_hybrid_cpu_add_up_unscaled(work):
    big, small, environment = fake_hybrid(work)
    [block] = stat(
        *("-e", "{cycles,faults},page-faults,cpu_core/cycles/,cpu_atom/cycles/"),
        *("sh", "-c", f"taskset -c {big} {worker()} 0 0 6000; taskset -c {small} {worker()} 0 0 2000"),
        env=environment,
        preexec_fn=lambda: os.sched_setaffinity(0, {big}),
    )
    assert {event["state"] for event in block["events"].values()} == {"counted"}
    assert count(block, "cycles") == count(block, "faults") == count(block, "page-faults")
    assert count(block, "cpu_core/cycles/") + count(block, "cpu_atom/cycles/") == count(block, "cycles")
    assert 2000 < count(block, "cpu_atom/cycles/") < 3000


def test_output_may_be_standard_output_and_is_never_the_program(work):
    assert blocks(perfguard("stat", "--format=json", "-o", "-", "true", cwd=work).stdout) and not (work / "-").exists()
    script = work / "script"
    script.write_text("#!/bin/sh\n")
    script.chmod(0o755)
    done = perfguard("stat", "-o", script, "--", script)
    assert (done.returncode, script.read_text()) == (125, "#!/bin/sh\n") and "overwritten" in done.stderr


def test_a_program_that_cannot_start_leaves_no_empty_output(work):
    assert perfguard("stat", "-o", work / "counts", "--", work / "absent").returncode == 127
    assert not (work / "counts").exists()


@pytest.mark.parametrize("kib, verdict", [(16, "compute"), (128, "l1-cache"), (32768, "memory")])
@pytest.mark.quick
def test_stores_that_miss_are_blamed_too(kib, verdict):
    assert stat("--simulate", "--", compiled("counters/scatter.c"), kib)[0]["verdict"] == verdict


def test_a_libpfm4_that_is_newer_than_the_build_lists_its_new_models(work):
    shutil.copy(compiled("counters/newer_libpfm.c", "-shared", "-fPIC"), work / "libpfm.so.4")
    assert "novelties_retired" in perfguard("stat", "--list", env=os.environ | {"LD_LIBRARY_PATH": str(work)}).stdout


@pytest.mark.needs("hidepid")
def test_a_process_that_proc_hides_is_not_said_to_be_absent():
    hiding = "unshare", "--mount", "sh", "-c", 'mount -t proc -o hidepid=2 proc /proc && exec "$@"', "sh"
    argv = *hiding, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", PERFGUARD, "stat", "-p", str(os.getpid())
    done = subprocess.run(argv, capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode == 125 and "/proc hides it" in done.stderr
