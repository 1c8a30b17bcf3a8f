"""The temporal model: its inputs, its refusals, its evaluation, and live use."""

import json
import random
import subprocess

import pytest
from harness import PERFGUARD, compiled, incidents, perfguard, started, wait_for, wait_for_incident

EVENTS = ("stores", "returns", "branches")


@pytest.fixture(autouse=True)
def in_scratch_folder(work, monkeypatch):
    monkeypatch.chdir(work)
    monkeypatch.setenv("XDG_CACHE_HOME", str(work))


def rows(seed, count=600, returns=2000):
    chance = random.Random(seed)
    return [[round(chance.gauss(mean, mean / 20)) for mean in (90000, returns, 50000)] for _ in range(count)]


def table(counts, events=EVENTS, mark=","):
    return "".join(mark.join(map(str, row)) + "\n" for row in [events, *counts])


def intervals(counts, period=1.0):
    return "".join(f"{(i + 1) * period:.9f} {count:,} {event}\n"
                   for i, row in enumerate(counts) for event, count in zip(EVENTS, row))


def saved(name, text):
    with open(name, "w", encoding="utf-8") as file:
        file.write(text)
    return name


def succeed(*arguments, status=0):
    done = perfguard("detect", *arguments)
    assert done.returncode == status, done.stderr
    return done


def train(*options, form=table):
    succeed("train", "-o", "model", *options, *(saved(f"healthy{seed}", form(rows(seed))) for seed in range(3)))


def score(text):
    done = perfguard("detect", "score", "--format=json", "-m", "model", "-", input=text)
    windows = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == any(window["anomalous"] for window in windows), done.stderr
    return windows


def refusal(text):
    done = perfguard("detect", "score", "-m", "model", "-", input=text)
    assert (done.returncode, done.stdout) == (2, "")
    return done.stderr


@pytest.mark.quick
def test_finding_says_when_and_which_event_moved():
    train(form=intervals)
    windows = score(intervals(rows(7, 50) + rows(8, 50, returns=4000)))
    assert [window["time_s"] for window in windows] == list(range(4, 101))
    assert all(window["anomalous"] and window["moved"][0]["event"] == "returns" for window in windows[50:])
    assert sum(window["anomalous"] for window in windows[:47]) < 8


@pytest.mark.parametrize("share", [0.01, 0.1])
def test_false_alarms_are_as_chosen(share):
    train(f"--false-alarms={share}")
    flags = [window["anomalous"] for window in score(table(rows(9, 5000)))]
    assert share / 3 < sum(flags) / len(flags) < share * 3


def test_stranger_windows_score_higher_however_far_out():
    train()
    scores = [score(table([[90000, returns, 50000]] * 4))[0]["score"] for returns in (2000, 3000, 10**5, 10**9)]
    assert scores == sorted(set(scores))


def test_every_form_scores_alike():
    train()
    counts = rows(5, 20)
    with_commas = [[f"{count},0" for count in row] for row in counts]
    forms = [
        "\ufeffMy counts\n\n" + table(with_commas, mark=";").replace("\n", "\r\n;;\r\n"),
        table([row[::-1] for row in counts], EVENTS[::-1], "\t"),
        table([[i, "web1", *row] for i, row in enumerate(counts)], ("step", "host", *EVENTS)),
        intervals(counts),
        "0.000000000 5 branches\n" + intervals(counts),
    ]
    expected = [window["score"] for window in score(table(counts))]
    assert all([window["score"] for window in score(form)] == expected for form in forms)


@pytest.mark.parametrize("gap", ["", "NA", "<not counted>"])
def test_missing_count_is_not_zero(gap):
    train()
    counts = [[90000, 2000, 50000] for _ in range(12)]
    counts[5][1] = gap
    assert [window["anomalous"] for window in score(table(counts))] == [False] * 2 + [None] * 4 + [False] * 3


def test_model_refuses_other_events_period_and_source():
    train(form=intervals)
    assert "other events: it lacks branches, and has loads" in refusal(table(rows(5), ("stores", "returns", "loads")))
    assert "another period: it was sampled each 100 ms, not each 1.0 s" in refusal(intervals(rows(5), 0.1))
    header = {"version": 1, "source": "simulated", "period_event": "instructions", "period": 9,
              "events": [{"name": event, "trust": "exact"} for event in EVENTS]}
    body = table([[9, *row] for row in rows(5)], ("instructions", *EVENTS))
    message = refusal(f"# perfguard samples {json.dumps(header)}\n{body}")
    assert "another source: its counts are simulated, not hardware" in message
    assert "format version 2" in refusal(f"# perfguard samples {json.dumps(header | {'version': 2})}\n{body}")


def test_a_table_that_states_no_period_lets_in_no_mix_of_periods():
    files = [saved("table", table(rows(1))), saved("slow", intervals(rows(2))), saved("quick", intervals(rows(3), 0.1))]
    assert "another period" in succeed("train", "-o", "model", *files, status=2).stderr


def test_times_that_are_not_numbers_are_passed_over_aloud():
    train()
    timed = table([[f"{i} s", *row] for i, row in enumerate(rows(5, 8))], ("time", *EVENTS))
    done = perfguard("detect", "score", "-m", "model", "-", input=timed)
    assert done.returncode < 2 and done.stderr.count("line 2: passing over times") == 1


def test_model_saved_as_utf16_scores_alike(work):
    train()
    expected = score(table(rows(5, 8)))
    (work / "model").write_text((work / "model").read_text(), encoding="utf-16")
    assert score(table(rows(5, 8))) == expected


def test_newer_or_damaged_model_is_refused(work):
    train()
    model = json.loads((work / "model").read_text())
    for change, words in [({"version": 2}, "format version 2"), ({"window": 5}, "damaged"), ({"format": 1}, "not a model")]:
        saved("model", json.dumps(model | change))
        assert words in refusal(table(rows(5)))


def test_training_overwrites_no_input_and_needs_enough_samples(work):
    assert "overwritten" in succeed("train", "-o", "a", saved("a", table(rows(1))), status=2).stderr
    assert (work / "a").read_text() == table(rows(1))
    assert "too few" in succeed("train", "-o", "model", saved("b", table(rows(1, 9))), status=2).stderr


def test_short_threads_of_one_run_are_enough_to_train_on():
    threads = [[100 + i // 6, *row] for i, row in enumerate(rows(1))]
    done = succeed("train", "-o", "model", saved("a", table(threads, ("tid", *EVENTS))))
    assert "from 300 windows in 1 run" in done.stderr


def evaluate(healthy, abnormal):
    names = [saved(f"run{i}", table(counts)) for i, counts in enumerate(healthy + abnormal)]
    names.insert(len(healthy), "--abnormal")
    return json.loads(succeed("eval", "--format=json", "--healthy", *names).stdout)


def test_evaluation_admits_that_one_event_would_do():
    result = evaluate([rows(seed, 200) for seed in range(8)], [rows(seed, 200, returns=4000) for seed in range(8, 12)])
    assert (result["auc"], result["detection_at_1%"], result["training_runs"], result["healthy"]["runs"]) == (1, 1, 4, 4)
    assert result["best_single_event"]["event"] == "returns"
    assert (result["beats_chance"], result["beats_single_event"]) == (True, False)


def test_start_up_does_not_hide_a_change_in_the_steady_state():
    start_up = [[10 * count for count in row] for row in rows(0, 3)] + [[0, 0, 0]]
    result = evaluate([start_up + rows(seed, 300) for seed in range(6)], [start_up + rows(9, 300, returns=2600)])
    assert result["auc"] > 0.95


def test_evaluation_admits_chance_and_uneven_gaps():
    gappy = [[row if i % 10 else [row[0], "", row[2]] for i, row in enumerate(rows(seed, 200))] for seed in range(8, 16)]
    result = evaluate([rows(seed, 200) for seed in range(8)], gappy)
    assert result["auc_interval"][0] < 0.5 < result["auc_interval"][1]
    assert "no better than chance" in result["warnings"][0]
    assert "Missing data differs by label" in " ".join(result["warnings"])


def test_evaluation_never_tests_on_what_it_trained_on():
    one, odd = saved("one", table(rows(1))), saved("odd", table(rows(2)))
    assert "two healthy runs" in succeed("eval", "--healthy", one, "--abnormal", odd, status=2).stderr
    copy = saved("copy", table(rows(1)))
    assert "same counts" in succeed("eval", "--healthy", one, copy, "--abnormal", odd, status=2).stderr


def test_evaluation_keeps_a_program_on_one_side():
    runs = [("a", "benign")] * 3 + [("b", "benign"), ("c", "other")]
    labelled = [[run, *kind, *row] for run, kind in enumerate(runs) for row in rows(run, 100)]
    saved("all", table(labelled, ("run", "program", "label", *EVENTS)))
    result = json.loads(succeed("eval", "--format=json", "all").stdout)
    assert (result["split"], result["training_runs"], result["healthy"]["runs"]) == ("program", 3, 1)


def watch_moods(mood, *options):
    program = compiled("detect/moods.c")
    succeed("train", "-o", "model", "samples")
    succeed("watch", "-m", "model", "-o", "store", *options, "--", program, mood, status=7)
    return incidents("store")


def test_watch_stores_the_simulated_change_with_its_stack(work):
    succeed("collect", "--simulate", "-c", "200000", "-o", "samples", "--", compiled("detect/moods.c"), status=7)
    samples = [line.split(",") for line in (work / "samples").read_text().splitlines()[2:]]
    assert len({sample[1] for sample in samples}) == 2 and {sample[2] for sample in samples} == {"200000"}
    (finding,) = watch_moods("calls")
    assert (finding["source"], finding["finished"], finding["moved"][0]["event"]) == ("simulated", True, "indirect-calls")
    assert "moods!many_indirect_calls" in finding["stack"] and finding["tid"] != finding["pid"]
    assert "indirect-calls rose" in perfguard("report", "store").stdout


def test_finding_ends_with_its_thread(work):
    program = compiled("detect/moods.c")
    succeed("collect", "--simulate", "-c", "200000", "-o", "samples", "--", program, status=7)
    succeed("train", "-o", "model", "samples")
    words = ["detect", "watch", "-m", "model", "-o", "store", "--", program, "end"]
    with started(PERFGUARD, *words, stdin=subprocess.PIPE) as watch:
        wait_for((work / "store").exists, "the store")
        wait_for_incident("store", "many_indirect_calls", finished=True)
        assert watch.poll() is None


@pytest.mark.needs("perf-events")
def test_watch_finds_page_faults_on_a_timer():
    options = ["-e", "page-faults", "-c", "task-clock=100000", "-o", "samples"]
    succeed("collect", *options, "--", compiled("detect/moods.c"), status=7)
    findings = watch_moods("pages")
    assert any("moods!many_fresh_pages" in finding["stack"] and finding["source"] == "software" for finding in findings)


def test_failure_to_start_keeps_earlier_samples(work):
    succeed("collect", "-o", saved("samples", "earlier"), "--", work / "absent", status=127)
    succeed("collect", "--simulate", "-e", "no-such-event", "-o", "samples", "--", "true", status=125)
    assert (work / "samples").read_text() == "earlier"


def test_a_difference_within_the_audited_noise_is_none(work):
    def collected(counts, origin):
        samples = [[i, 1, 1000000, *row] for i, row in enumerate(counts)]
        return f"# perfguard samples {json.dumps(origin)}\n" + table(samples, ("time_s", "tid", "instructions", *EVENTS))

    def origin_of(*machine):
        succeed("collect", *machine, "-c", 1000000, "-e", "stores", "-e", "returns,branches", "-o", "samples", "--", "true")
        return json.loads((work / "samples").read_text().splitlines()[0].split(" ", 3)[3])

    machine = "--simulate", "--sim-noise", "returns=2000"
    unaudited = origin_of(*machine)
    assert perfguard("audit", *machine, "-e", "returns").returncode == 0
    audited = origin_of(*machine)
    noise = audited["events"][1]["noise"]
    margin = round(max(noise["least"], noise["share"] * 2000))
    assert margin > 1000
    train(form=lambda counts: collected(counts, unaudited))

    def verdict(origin, returns):
        (window,) = score(collected([[90000, returns, 50000]] * 4, origin))
        return window["anomalous"], window["within_noise"]

    assert verdict(unaudited, 2000 + margin) == (True, False)
    assert verdict(audited, 2000 + margin) == (False, True)
    assert verdict(audited, 2000 + 2 * margin) == (True, False)


def test_watch_refuses_a_file_that_is_no_store_before_the_program_starts(work):
    succeed("collect", "--simulate", "-c", "1000", "-o", "samples", "--", "true")
    succeed("train", "-o", "model", "samples")
    assert "store" in succeed("watch", "-m", "model", "-o", "model", "--", "touch", "ran", status=125).stderr
    assert not (work / "ran").exists()
