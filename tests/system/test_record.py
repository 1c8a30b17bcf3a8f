"""`record`, and what `report` makes of its recordings."""

import os
import re
import shutil
import signal
import sqlite3
import subprocess
import threading
import time
from xml.etree import ElementTree

import pytest
from harness import FIXTURES, PERFGUARD, compiled, perfguard, started, wait_for
from pmus import fake_hybrid
from recordings import busy, ending, perf_record, perf_samples, record, recordings, report, stacks

CLOCK = "-e", "cpu-clock"
SVG = "{http://www.w3.org/2000/svg}"


@pytest.mark.quick
def test_stacks_are_whole_in_a_stripped_program_without_frame_pointers(work):
    said = record(work / "s.db", "--", busy(), "spin", 400).stderr
    assert re.search(r"samples of .*(cycles|cpu-clock)", said) and "skid" in said
    counts = stacks(work / "s.db")
    whole = {stack: count for stack, count in counts.items() if stack[:1] == ("busy!_start",)}
    assert ending(whole, "busy!main", "busy!repeat", "busy!both", "busy!heavy") > 0.5 * counts.total()
    (recording,) = recordings(work / "s.db")
    functions = {function["frame"]: function for function in recording["functions"]}
    assert recording["finished"]
    assert recording["samples"] == counts.total() == sum(f["self_samples"] for f in functions.values())
    assert functions["busy!both"]["total_samples"] == sum(count for stack, count in counts.items() if "busy!both" in stack)
    listed = re.findall(r"%.*  (\S+!\S+)$", report("--top", 2, work / "s.db"), re.M)
    assert listed == ["busy!heavy", "busy!light"]


def test_shares_agree_with_perf(work):
    """Both watch the same run."""
    recorded = PERFGUARD, "record", *CLOCK, "-o", work / "s.db", "--", busy(), "spin", 800
    # We ask for build IDs in mappings. Some kernels then flag them for a perf that did not ask, and it crashes.
    perf_record(work / "perf.data", "--buildid-mmap", *CLOCK, "-F", 997, "--", *recorded)
    theirs = perf_samples(work / "perf.data")
    ours = {function["frame"]: function["self_samples"] for function in recordings(work / "s.db")[0]["functions"]}
    share = ours["busy!heavy"] / (ours["busy!heavy"] + ours["busy!light"])
    assert share == pytest.approx(theirs["heavy"] / (theirs["heavy"] + theirs["light"]), abs=0.12)


def test_each_page_fault_is_sampled_at_its_instruction_and_line(work):
    program = compiled("recording/busy.c", "-g")
    record(work / "s.db", "-e", "page-faults", "-c", 1, "--stack-size", 1, "--", program, "touch", 100)
    assert ending(stacks(work / "s.db"), "busy!main", "busy!touch") == 100
    listing = report("--annotate", "touch", work / "s.db")
    before, hot = re.fullmatch(r"(.*)\n *100\.00% +100 +\w+ +([^\n]*)\n.*", listing, re.S).groups()
    assert re.fullmatch(r"mov byte ptr \[.*\], 0x5a", hot)
    source = (FIXTURES / "recording" / "busy.c").read_text().splitlines()
    assert "The store that faults" in source[int(re.findall(r"busy\.c:(\d+)", before)[-1]) - 1]
    assert "Warning" not in listing


def test_the_period_may_be_spelled_as_for_perf(work):
    record(work / "s.db", "-e", "page-faults", "--count=7", "--", "true")
    assert recordings(work / "s.db")[0]["period"] == 7 and "--count=N" in perfguard("record", "--help").stdout


@pytest.mark.parametrize("event, skid", [("mem:0x1000/8:w", "constant"), ("mem:0x1000:x", "none")])
@pytest.mark.needs("breakpoints")
def test_a_watchpoint_traps_one_instruction_late_and_a_breakpoint_does_not(work, event, skid):
    record(work / "s.db", "-e", event, "-c", 1, "--", "true")
    assert recordings(work / "s.db")[0]["skid"] == skid


@pytest.mark.needs("perf-events")
def test_a_misaligned_watchpoint_is_explained(work):
    done = perfguard("record", "-e", "mem:0x1001/8:w", "-o", work / "s.db", "--", "true")
    assert done.returncode == 125 and "at a multiple" in done.stderr


@pytest.mark.parametrize(
    "event, offered, taken", [("cycles", "3 3", 3), ("cycles", "3 1", 1), ("cycles", "0 3", 0), ("cycles:p", "3 3", 1)]
)
def test_the_precision_is_the_one_named_or_the_most_that_both_kinds_of_core_have(work, event, offered, taken):
    big, small, environment = fake_hybrid(work)
    script = f"taskset -c {big} {busy()} spin 50; taskset -c {small} {busy()} odd 50"
    record(work / "s.db", "-e", event, "--", "sh", "-c", script, env=environment | {"FAKE_PRECISION": offered})
    (recording,) = recordings(work / "s.db")
    assert (recording["event"], recording["precision"]) == (event, taken)
    counts = stacks(work / "s.db")
    assert ending(counts, "busy!repeat", "busy!both", "busy!heavy") and ending(counts, "busy!repeat", "busy!<script>&:x")


def test_a_timer_s_samples_are_annotated_with_a_warning_and_never_with_another_build(work):
    program = shutil.copy(busy(), work)
    record(work / "s.db", *CLOCK, "--", program, "spin", 100)
    listing = report("--annotate", "busy!heavy", work / "s.db")
    assert "Warning: skid" in listing and "imul rax, rax" in listing
    shutil.copy(busy("-O1"), program)
    listing = report("--annotate", "heavy", work / "s.db")
    assert "only addresses" in listing and "imul" not in listing
    done = perfguard("report", "--annotate", "absent", work / "s.db")
    assert done.returncode == 2 and "absent" in done.stderr and not done.stdout


def test_children_threads_exec_and_the_vdso_are_followed(work):
    record(work / "s.db", "--", busy(), "family", 100)
    counts = stacks(work / "s.db")
    assert ending(counts, "busy!main", "busy!in_child", "busy!repeat", "busy!light") > 10
    assert any(stack[-2:] == ("busy!repeat", "busy!heavy") and stack[0].startswith("libc.so") for stack in counts)
    in_vdso = [stack for stack in counts if stack and stack[-1].startswith("linux-vdso")]
    assert any(stack[0] == "busy!_start" and "busy!tell_time" in stack for stack in in_vdso)


def test_short_lived_processes_are_named(work):
    script = f"for i in $(seq 300); do {busy()} touch 3; done"
    record(work / "s.db", "-e", "page-faults", "-c", 1, "--stack-size", 8, "--", "sh", "-c", script)
    (recording,) = recordings(work / "s.db")
    assert max(900 - recording["lost"], 1) <= ending(stacks(work / "s.db"), "busy!main", "busy!touch") <= 900
    assert recording["lost"] or recording["cut_stacks"] < 0.2 * recording["samples"], "most faults are the loader's"


def test_a_library_does_not_lend_its_names_to_the_next_at_its_address(work):
    built = {name: compiled("recording/plugin.c", "-shared", "-fPIC", f"-DNAME={name}") for name in "ab"}
    libraries = [shutil.copy(library, work / f"{name}.so") for name, library in built.items()]
    record(work / "s.db", "--", busy(), "plugin", 100, *libraries)
    counts = stacks(work / "s.db")
    assert ending(counts, "busy!repeat", "a.so!a") > 10 and ending(counts, "busy!repeat", "b.so!b") > 10


def test_a_stack_deeper_than_its_copy_is_said_to_be_cut(work):
    record(work / "s.db", "--", busy(), "deep", 100, 100)
    deepest = stacks(work / "s.db").most_common(1)[0][0]
    assert deepest[0] == "busy!_start" and deepest.count("busy!descend") == 101
    (recording,) = recordings(work / "s.db")
    assert all(function["total_samples"] <= recording["samples"] for function in recording["functions"])
    assert "cut short" in record(work / "s.db", "--stack-size", 8, "--", busy(), "deep", 100, 100).stderr
    assert stacks(work / "s.db").most_common(1)[0][0][0] == "busy!descend"


def test_the_largest_copy_of_a_stack_is_as_large_as_it_says(work):
    depths = {}
    for size in "32K", "63K":
        record(work / "s.db", *CLOCK, "--stack-size", size, "--", busy(), "deep", 50, 450)
        depths[size] = stacks(work / "s.db").most_common(1)[0][0].count("busy!descend")
    assert depths["63K"] / depths["32K"] == pytest.approx(63 / 32, rel=0.02)


def test_odd_names_stay_text_and_code_without_unwind_rules_has_callers(work):
    record(work / "s.db", "--", busy(), "odd", 100)
    counts = stacks(work / "s.db")
    assert ending(counts, "busy!main", "busy!repeat", "busy!<script>&:x") > 0.5 * counts.total()
    picture = ElementTree.fromstring(report("--format=svg", work / "s.db"))
    assert {element.tag.removeprefix(SVG) for element in picture.iter()} == {"svg", "style", "g", "title", "rect", "text"}
    widths = {box[0].text.split(" (")[0]: float(box[1].get("width")) for box in picture.iter(SVG + "g")}
    inside = sum(count for stack, count in counts.items() if "busy!<script>&:x" in stack)
    assert widths["busy!<script>&;x"] / widths["all"] == pytest.approx(inside / counts.total(), abs=0.03)


def test_the_simulated_pmu_gives_exact_shares_and_says_what_it_is(work):
    assert "simulated" in record(work / "s.db", "--simulate", "-e", "branches", "-c", 1000, "--", busy(), "once", 0).stderr
    counts = stacks(work / "s.db")
    assert ending(counts, "busy!main", "busy!both", "busy!heavy") in (300, 301)
    assert ending(counts, "busy!main", "busy!both", "busy!light") in (100, 101)
    assert recordings(work / "s.db")[0]["source"] == "simulated"
    assert "simulated" in report(work / "s.db") and "simulated" in report("--format=svg", work / "s.db")


@pytest.mark.needs("perf-events")
def test_a_running_process_is_sampled_until_interrupted(work):
    with started(busy(), "spin", 60000, stdout=subprocess.PIPE) as program:
        program.stdout.readline()
        with started(PERFGUARD, "record", "-o", work / "s.db", "-p", program.pid) as recorder:
            wait_for_samples(work / "s.db")
            recorder.send_signal(signal.SIGINT)
            assert recorder.wait(30) == 0
        assert program.poll() is None
    assert recordings(work / "s.db")[0]["finished"]
    assert ending(stacks(work / "s.db"), "busy!main", "busy!repeat", "busy!both", "busy!heavy")


def wait_for_samples(store):
    return wait_for(lambda: store.exists() and sum(recording["samples"] for recording in recordings(store)), "samples")


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.needs("perf-events")
def test_what_was_sampled_outlives_a_signal(work, how):
    with started(PERFGUARD, "record", "-o", work / "s.db", "--", busy(), "spin", 60000) as recorder:
        seen = wait_for_samples(work / "s.db")
        recorder.send_signal(how)
        assert recorder.wait(30) == -how
    (recording,) = recordings(work / "s.db")
    assert stacks(work / "s.db").total() == recording["samples"] >= seen
    assert recording["finished"] == (how == signal.SIGTERM) == ("unfinished" not in report(work / "s.db"))


def test_lost_samples_are_reported(work):
    """The recorder is stopped while its ring overflows. The kernel tells of that with the ring's next record."""
    script = f"kill -STOP $PPID; {busy()} touch 20000; kill -CONT $PPID; sleep 1; {busy()} touch 10"
    one_cpu = "taskset", "-c", min(os.sched_getaffinity(0))
    said = record(work / "s.db", "-e", "page-faults", "-c", 1, "--", *one_cpu, "sh", "-c", script).stderr
    assert "were lost" in said and recordings(work / "s.db")[0]["lost"] > 10000


@pytest.mark.needs("root", "paranoid-2")
def test_an_ordinary_user_can_record(work):
    shutil.chown(work, "nobody")
    assert "kernel's own code was not sampled" in record(work / "s.db", "--", busy(), "spin", 100, user="nobody").stderr
    assert ending(stacks(work / "s.db"), "busy!main", "busy!repeat", "busy!both", "busy!heavy") > 10


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        (["--", "sh", "-c", "exit 7"], 7, "samples? of"),
        (["--", "/no/such/program"], 127, "no/such"),
        (["-e", "cylces", "--", "true"], 125, "cycles"),
        (["-e", "cpu-clock,page-faults", "--", "true"], 125, "one event"),
        (["-F", "9", "-c", "9", "--", "true"], 125, "not both"),
        (["-F", "0", "--", "true"], 125, "1 or more"),
        ([], 125, "name the program"),
    ],
)
@pytest.mark.needs("perf-events")
def test_exit_status(work, arguments, status, words):
    done = perfguard("record", *arguments, cwd=work)
    assert done.returncode == status and re.search(words, done.stderr)


def test_a_file_that_is_no_store_is_left_alone_and_the_program_is_not_started(work):
    (work / "notes").write_text("not a store\n" * 20)
    done = perfguard("record", "-o", work / "notes", "--", "touch", work / "ran")
    assert done.returncode == 125 and "not a perfguard store" in done.stderr
    assert (work / "notes").read_text() == "not a store\n" * 20 and not (work / "ran").exists()


def test_recordings_are_chosen_by_number_or_event(work):
    record(work / "s.db", "-e", "page-faults", "-c", 1, "--", busy(), "touch", 5)
    record(work / "s.db", *CLOCK, "--", busy(), "spin", 20)
    for choice, numbers in ([], [2]), (["-r", 1], [1]), (["-r", "all"], [1, 2]), (["-e", "page-faults"], [1]):
        assert [recording["recording"] for recording in recordings(*choice, work / "s.db")] == numbers
    done = perfguard("report", "-r", 3, work / "s.db")
    assert done.returncode == 2 and "page-faults" in done.stderr


def test_a_damaged_recording_is_refused(work):
    record(work / "s.db", "--", busy(), "spin", 50)
    with sqlite3.connect(work / "s.db") as store:
        store.execute("UPDATE recorded_calls SET parent = number")
    done = perfguard("report", "--format=folded", work / "s.db")
    assert done.returncode == 2 and "damaged" in done.stderr


def test_an_event_that_an_audit_found_noisy_is_marked(work):
    environment = os.environ | {"XDG_CACHE_HOME": str(work)}
    machine = "--simulate", "--sim-noise", "branches=5000"
    assert perfguard("audit", *machine, "-e", "branches", env=environment).returncode in (0, 1)
    done = record(work / "s.db", *machine, "-e", "branches", "-c", 1000, "--", busy(), "once", 0, env=environment)
    assert "noisy" in done.stderr
    assert recordings(work / "s.db")[0]["trust"] == "noisy" and "noisy" in report(work / "s.db")


@pytest.mark.needs("perf-events")
def test_a_running_process_is_sampled_for_as_long_as_a_command_takes(work):
    with started(busy(), "spin", 60000, stdout=subprocess.PIPE) as program:
        program.stdout.readline()
        record(work / "s.db", "-g", "-p", program.pid, "--", "sleep", 0.5)
        assert program.poll() is None
    assert f"process {program.pid}" in recordings(work / "s.db")[0]["command"]
    assert ending(stacks(work / "s.db"), "busy!both", "busy!heavy")
    assert "sleep!" not in report("--format=folded", work / "s.db")


def test_the_rate_that_is_stated_is_the_one_that_the_kernel_allowed(work):
    with open("/proc/sys/kernel/perf_event_max_sample_rate", encoding="ascii") as setting:
        most_hz = int(setting.read())
    record(work / "s.db", "-e", "cpu-clock", "-F", 1000000, "--", "true")
    record(work / "s.db", "-e", "cpu-clock", "-c", 1, "--", "true")
    by_rate, by_period = recordings("-r", "all", work / "s.db")
    assert 0 < by_rate["frequency_hz"] <= most_hz and by_period["period"] == 10000


@pytest.mark.needs("perf-events", "time-namespaces")
def test_a_clock_that_a_time_namespace_has_set_back_loses_no_samples(work):
    earlier = "unshare", "--time", "--monotonic=-5", "--fork"
    subprocess.run([*earlier, PERFGUARD, "record", "-o", work / "s.db", "--", busy(), "spin", "100"], check=True, timeout=60)
    assert ending(stacks(work / "s.db"), "busy!both", "busy!heavy") > 10


def test_the_id_of_a_thread_stands_for_its_process(work):
    is_over = threading.Event()

    def spin():
        while not is_over.is_set():
            time.thread_time()

    thread = threading.Thread(target=spin)
    thread.start()
    try:
        said = record(work / "s.db", "-p", thread.native_id, "--", "sleep", 0.3).stderr
    finally:
        is_over.set()
        thread.join()
    (recording,) = recordings(work / "s.db")
    assert "is a thread" in said and f"process {os.getpid()}" in recording["command"]
    assert any(function["frame"].startswith("libc.so") for function in recording["functions"])
