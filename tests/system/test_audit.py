"""audit, on the kernel's events, on the simulated PMU, and on files."""

import json
import os
import sys

import pytest

from capabilities import has, need
from harness import perfguard

PLANTED = [
    "--simulate",
    "--sim-skid=100-300",
    "--sim-fault-extra=3",
    "--sim-interrupt-extra=40",
    "--sim-fault-extra=return-misses=1",
    "--sim-noise=stores=500",
    "--sim-dead=returns",
]


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def lines_of(*arguments, **options):
    done = perfguard(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def audit(*arguments, **options):
    return {line["event"]: line for line in lines_of("audit", "--format=json", *arguments, **options)}


def stat(*arguments, command=("true",), **options):
    done = perfguard("stat", "--format=json", *arguments, "--", *command, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stderr.splitlines()[-1])["events"]


def kept(line):
    return {cause: fit["each"] for cause, fit in line["overcount"].items() if fit and fit["kept"]}


def test_a_clean_simulated_pmu_is_exact_and_nothing_is_found():
    found = audit("--simulate")
    assert {"instructions", "loads", "stores", "branches", "returns"} <= found.keys()
    assert {(line["source"], line["verdict"]) for line in found.values()} == {("simulated", "exact")}
    assert not any(map(kept, found.values()))
    assert {"strings", "rep strings"} <= {answer["kernel"] for answer in found["instructions"]["answers"]}
    skid = found["branches"]["skid"]["plain"]
    assert (skid["overshoot"]["most"], skid["distance"]["most"], skid["missing_share"]) == (0, 0, 0)


@pytest.fixture(scope="module", name="planted")
def audit_planted_faults(tmp_path_factory):
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache"))}
    return audit(*PLANTED, env=environment), environment


def test_planted_faults_are_recovered_and_no_others(planted):
    found, _ = planted
    wrong = {event: line["verdict"] for event, line in found.items() if line["verdict"] != "exact"}
    assert wrong == {"instructions": "biased", "return-misses": "biased", "stores": "noisy", "returns": "dead"}
    assert kept(found["instructions"]) == pytest.approx({"page_fault": 3, "interrupt": 40}, rel=0.05)
    assert kept(found["return-misses"]) == pytest.approx({"page_fault": 1}, rel=0.05)
    for skid in found["instructions"]["skid"]["plain"]["overshoot"], found["branches"]["skid"]["plain"]["distance"]:
        assert [skid["least"], skid["mean"], skid["p99"]] == pytest.approx([100, 200, 298], rel=0.05)


def test_stat_corrects_and_marks_counts_under_the_audited_settings_alone(planted):
    _, environment = planted
    truth = stat("--simulate", "-e", "instructions", env=environment)["instructions"]
    assert truth["trust"] == "unaudited"
    counts = stat(*PLANTED, "-e", "instructions,returns,L1-dcache-stores", env=environment)
    assert [counts[event]["trust"] for event in ("returns", "L1-dcache-stores")] == ["dead", "noisy"]
    assert counts["instructions"]["count"] > counts["instructions"]["corrected"] == truth["count"]


def test_stat_calls_a_difference_within_the_noise_none(planted, tmp_path):
    options = *PLANTED, "-r4", "-e", "stores"
    same = stat(*options, env=planted[1])["stores"]
    assert same["deviation"] > 0 and same["within_noise"]
    once_busy = "sh", "-c", "test -e done || { : >done; i=0; while [ $i -lt 500 ]; do i=$((i+1)); done; }"
    assert not stat(*options, command=once_busy, env=planted[1], cwd=tmp_path)["stores"]["within_noise"]


def audit_page_faults():
    need("perf-events")
    return audit("-e", "page-faults")["page-faults"]


@pytest.mark.quick
def test_page_faults_are_exact_and_only_per_task_collection_keeps_them_so():
    line = audit_page_faults()
    assert (line["source"], line["verdict"]) == ("software", "exact")
    assert line["skid"]["plain"]["distance"]["median"] == 0
    per_task, unfiltered = ([way["error"] for way in line["collection"] if way["filter"] == by] for by in ("switch", "none"))
    assert max(map(abs, per_task)) < 0.01
    if has("cpu-events"):
        assert min(unfiltered) > 0.1


@pytest.mark.needs("perf-events")
def test_without_root_it_says_what_is_not_allowed_and_does_the_rest():
    done = perfguard("audit", "--no-save", "--format=json", "-e", "faults", user="nobody" if os.getuid() == 0 else None)
    line = json.loads(done.stdout)
    refused = {way["filter"] for way in line["collection"] if way["error"] is None}
    assert line["verdict"] == "exact" and "switch" not in refused
    assert ("whole-CPU events are not allowed" in done.stderr) == bool(refused)


def test_a_foreign_or_damaged_audit_is_never_applied(tmp_path):
    audit_page_faults()
    assert stat("-e", "faults")["faults"]["trust"] == "exact"
    [path] = (tmp_path / "cache" / "perfguard").iterdir()
    saved = json.loads(path.read_text())
    saved["machine"]["microcode"] += "0"
    for text in json.dumps(saved), json.dumps(saved)[:100]:
        path.write_text(text)
        assert stat("-e", "faults")["faults"]["trust"] == "unaudited"
    assert "ignoring the audit" in perfguard("stat", "true").stderr


def test_a_plain_audit_judges_every_usual_event_and_shows_progress(tmp_path):
    done = perfguard("audit", "--no-save")
    assert done.returncode == 0 and "[1/5]" in done.stderr
    assert all(f"\n  {event} " in done.stdout for event in ("instructions", "cycles", "page-faults", "task-clock"))
    assert not (tmp_path / "cache").exists()


INTERRUPTS = [30, 21, 45, 28, 90, 33, 24, 51]


@pytest.mark.quick
def test_recorded_runs_are_judged_for_each_machine(tmp_path):
    rows = [f"steady,ins,{1_000_500 + n},{n}\nsteady,br,200,{n}" for n in INTERRUPTS]
    rows += [f"other,ins,{1_000_500 + i % 2},{n}\nother,br,<not counted>,{n}" for i, n in enumerate(INTERRUPTS)]
    table = tmp_path / "runs.csv"
    table.write_text("machine,event,count,interrupts\n" + "\n".join(rows))
    lines = lines_of("audit", "--format=json", "--from", table, "--true=ins=1,000,000", "--true=br=200")
    assert [(line["machine"], line["event"], line["verdict"], kept(line)) for line in lines] == [
        ("steady", "ins", "noisy", {"interrupt": 1}),
        ("steady", "br", "exact", {}),
        ("other", "ins", "biased", {}),
        ("other", "br", "unsupported", {}),
    ]
    assert lines[2]["error"] == 500.5
    assert not (tmp_path / "cache").exists()


def test_recorded_runs_of_any_software_event_say_so(tmp_path):
    (tmp_path / "runs.csv").write_text("major-faults\n" + "7\n" * 10)
    assert audit("--from", tmp_path / "runs.csv", "--true=major-faults=7")["major-faults"]["source"] == "software"


def test_a_spreadsheet_with_a_column_for_each_event_is_read(tmp_path):
    rows = [f"{1_000_000 + 2 * n:,};{n}".replace(",", ".") for n in INTERRUPTS]
    table = tmp_path / "runs.csv"
    table.write_text("My runs;\r\n;\r\nInstructions;PF\r\n" + "\r\n".join(rows), encoding="utf-16")
    line = audit("--from", table, "--true=instructions=1000000", "--page-faults=pf")["Instructions"]
    assert kept(line) == {"page_fault": 2}


@pytest.mark.parametrize("counts", [[1010, 1030, 1020, 77], [1010, 1020, 990, 77], [1010, 2030, 3020, 3097]])
def test_samples_may_restart_the_counter_let_it_run_or_give_totals(counts):
    table = "other,ins\n" + "".join(f"0,{count}\n" for count in counts)
    skid = audit("--from=-", "--period=1000", "-e", "ins", input=table)["ins"]["skid"]["plain"]
    assert (skid["samples"], skid["overshoot"]["least"], skid["overshoot"]["most"]) == (3, 10, 30)


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["--from=-"], "needs either the true counts"),
        (["--from=-", "--true=cycles=5"], "Its columns are: ins, irq"),
        (["--from=-", "--true=ins=5", "--interrupts=irq"], "line 3: 'many' under 'irq' is not a number"),
        (["--from=-", "--true=ins=5", "--where=host=a"], "no column 'host'"),
        (["--from=-", "--period=1000"], "less than the period"),
        (["--true=ins=5"], "name it with --from"),
        (["-e", "instrucions"], "instructions"),
        (["--simulate", "events", "--", "false"], "false exited with status 1"),
    ],
)
def test_bad_input_is_named(arguments, words):
    done = perfguard("audit", *arguments, input="ins,irq\n5,1\n5,many\n")
    assert (done.returncode, done.stdout) == (2, "") and words in done.stderr


def test_events_that_say_the_same_are_not_both_chosen():
    audit_page_faults()
    program = "print('noise'); kept = b'x' * 30_000_000\nimport time\nwhile time.process_time() < 0.3: pass"
    options = "--format=json", "-r3", "-e", "faults,minor-faults"
    lines = lines_of("audit", "events", *options, "--", sys.executable, "-c", program)
    assert [line["runs"] for line in lines] == [3, 3]
    assert lines[0]["correlations"]["minor-faults"] > 0.9
    assert [line["rank"] for line in lines].count(1) == 1


def test_labelled_recordings_rank_events_by_fisher_score(tmp_path):
    healthy, abnormal = tmp_path / "healthy.csv", tmp_path / "abnormal.csv"
    healthy.write_text("same,apart,gappy\n1,1,1\n2,2,\n3,3,3\n")
    abnormal.write_text("same,apart,gappy\n3,5,3\n2,6,\n1,7,5\n")
    lines = lines_of("audit", "events", "--format=json", "--healthy", healthy, "--abnormal", abnormal)
    assert [(line["event"], line["fisher_score"]) for line in lines] == [("apart", 6), ("gappy", 1), ("same", 0)]
    assert "the same label" in perfguard("audit", "events", "--healthy", healthy).stderr


def test_a_filter_that_matches_nothing_shows_what_would():
    runs = "machine,instructions\nold/0,10\nnew/0,11\nold/0,10\n"
    done = perfguard("audit", "--from", "-", "--true", "instructions=10", "--where", "machine=old", input=runs)
    assert done.returncode == 2 and "none of its rows" in done.stderr and done.stderr.endswith("old/0,new/0\n")
