"""`explain`: the verdicts, and every form in which perf stat's output is saved."""

import json
import os
import subprocess

import pytest
from harness import perfguard

pytestmark = pytest.mark.quick

PRIMER = {"cycles": 10**9, "instructions": 12 * 10**8, "L1-dcache-loads": 4 * 10**8, "L1-dcache-load-misses": 72 * 10**6,
          "LLC-loads": 2 * 10**6, "LLC-load-misses": 6000}


def text_of(counts, mark=","):
    rows = "".join(f"{count:>18,}      ".replace(",", mark) + f"{event}\n" for event, count in counts.items())
    return f"\n Performance counter stats for './bench':\n\n{rows}\n       0.500000000 seconds time elapsed\n\n"


def explain(text):
    done = perfguard("explain", "--format=json", "-", input=text)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def counts_in(block):
    return {event: each["count"] for event, each in block["events"].items()}


def test_primers_case_is_l1_bound_and_fits_l2():
    (block,) = explain(text_of(PRIMER))
    assert (block["verdict"], block["ipc"]) == ("l1-cache", 1.2)
    words = perfguard("explain", "-", input=text_of(PRIMER)).stdout
    assert all(phrase in " ".join(words.split()) for phrase in ("18.0%", "0.3%", "fits L2", "Prefetch", "RAM will not help"))


@pytest.mark.parametrize("llc_loads", [60 * 10**6, None])
def test_l2_is_not_claimed_unless_llc_loads_are_few(llc_loads):
    counts = {event: count for event, count in (PRIMER | {"LLC-loads": llc_loads, "L1-dcache-loads": None}).items() if count}
    (block,) = explain(text_of(counts))
    assert block["verdict"] == "l1-cache"
    assert "fits L2" not in json.dumps(block)


def top_down(*shares):
    return dict(zip(("topdown-retiring", "topdown-bad-spec", "topdown-fe-bound", "topdown-be-bound"), shares))


@pytest.mark.parametrize("instructions, more, verdict, to_add", [
    (500, {"branch-misses": 20, "LLC-load-misses": 1}, "branches", None),
    (500, {"branch-misses": 10, "LLC-load-misses": 5}, "memory", None),
    (500, {"L1-icache-load-misses": 50}, "front-end", None),
    (500, {"branch-misses": 1}, "unknown", "LLC-load-misses"),
    (500, {"branch-misses": 1, "LLC-load-misses": 0}, "unknown", "topdown-be-bound"),
    (1200, {"L1-dcache-load-misses": 70}, "unknown", "LLC-load-misses"),
    (1500, {"branch-misses": 1, "LLC-load-misses": 0}, "balanced", None),
    (3000, {}, "compute", None),
    (1500, top_down(30, 5, 55, 10), "front-end", None),
    (1500, top_down(30, 45, 15, 10), "branches", None),
    (1500, top_down(30, 5, 5, 60), "unknown", "LLC-load-misses"),
    (1500, top_down(30, 5, 5, 60) | {"LLC-load-misses": 2}, "memory", None),
    (1500, top_down(30, 5, 5, 60) | {"topdown-mem-bound": 5}, "compute", None),
    (0, {}, "unknown", None),
])
def test_verdict_for_a_thousand_cycles(instructions, more, verdict, to_add):
    (block,) = explain(text_of({"cycles": 1000, "instructions": instructions} | more))
    assert block["verdict"] == verdict
    assert not to_add or to_add in block["events_to_add"]


def test_counts_of_different_privilege_are_not_divided():
    assert explain(text_of({"cycles:k": 1000, "instructions:u": 3000}))[0]["ipc"] is None


def test_software_events_alone_suggest_the_simulator():
    (block,) = explain("  80  page-faults\n  <not supported>  cycles\n")
    assert (block["verdict"], counts_in(block)) == ("unknown", {"page-faults": 80, "cycles": None})
    assert "--simulate" in block["advice"][0]


def test_top_down_metrics_of_recent_versions_are_used():
    shares = {"backend_bound": 10, "bad_speculation": 5, "frontend_bound": 60, "retiring": 25}
    metrics = "".join(f"    #  {share}.0 %  tma_{name}\n" for name, share in shares.items())
    assert explain("1,000 cycles\n1,500 instructions\n  TopdownL1" + metrics)[0]["verdict"] == "front-end"


PASTED = "\ufeffme@host:~$ perf stat ./bench\n3 files done\n"
PASTED += "".join(f"    {line}\r\n" for line in text_of(PRIMER).splitlines())


@pytest.mark.parametrize("text", [
    *(text_of(PRIMER, mark) for mark in ("", ".", "\u202f", "\u00a0", " ", "\u2019")),
    PASTED,
    *("".join(f"{margin.format(i)}{line}\n" for i, line in enumerate(text_of(PRIMER).splitlines()))
      for margin in ("# ", "+", "2025-01-02T03:04:05.{:03}Z ")),
    *("".join(mark.join([str(count), "", event, "500", share, "", ""]) + "\n" for event, count in PRIMER.items())
      for mark in (",", ";", "\t", " ", ":", "-", "@@") for share in ("100.00", "100,00")),
    "".join(f'{{"counter-value" : "{count},000000", "unit" : "", "event" : "{event}", "pcnt-running" : 100,00, '
            f'"metric-value" : nan, "metric-unit" : ""}}\n{{"metric-value" : "1"}}\n' for event, count in PRIMER.items()),
    *("".join(f"{part}  {count // 2}  {event}\n" for event, count in PRIMER.items() for part in parts)
      for parts in (("CPU0", "CPU1"), ("S0-D0-C0  2", "S0-D0-C1  2"), ("my worker-12", "7z-13"))),
], ids=lambda text: "")
def test_every_form_gives_the_same_counts_in_each_block(text):
    assert [counts_in(block) for block in explain(text + text)] == [PRIMER, PRIMER]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_is_read_as_powershell_saves_it(work, encoding):
    (work / "saved").write_text("\ufeff" + text_of(PRIMER, "\u202f") * 100, encoding=encoding, newline="\r\n")
    done = perfguard("explain", "--format=json", work / "saved")
    assert [counts_in(json.loads(line)) for line in done.stdout.splitlines()] == [PRIMER] * 100


def test_a_dot_may_be_the_separator():
    assert counts_in(explain("0.76.msec.task-clock.760000.100.00.0.5.CPUs\n")[0]) == {"task-clock": 760000}


def test_decimal_commas_and_commas_in_names_add_no_fields():
    (block,) = explain("0.100000000,S0,2,1,70,msec,task-clock,6,20%,17,100,00,0,CPUs\n"
                       "0.100000000,S0,2,76,,cpu/event=1,inv/u,1,00%,17,49,50,,\n")
    assert counts_in(block) == {"task-clock": 1700000, "cpu/event=1,inv/u": 76}
    assert (block["interval_end_s"], block["events"]["cpu/event=1,inv/u"]["running_share"]) == (0.1, 0.495)


def test_spread_is_the_deviation_and_scaling_is_told():
    (block,) = explain("Performance counter stats for 'a' (4 runs):\n1,000 cycles ( +-  1.00% )  (50.00%)\n"
                       "1.0 +- 0.1 seconds time elapsed\n")
    assert (block["runs"], block["events"]["cycles"]["deviation"], block["events"]["cycles"]["state"]) == (4, 20, "scaled")


@pytest.mark.parametrize("big, small, total", [("(75.00%)", "(25.00%)", 3500), ("", "", 6000)])
def test_hybrid_rows_are_weighted_for_a_task_and_added_for_cpus(big, small, total):
    assert counts_in(explain(f"4,000 cpu_core/cycles/ {big}\n2,000 cpu_atom/cycles/ {small}\n")[0])["cycles"] == total


@pytest.mark.parametrize("text, words", [
    ("1,234 msec task-clock\n", "ambiguous"),
    ("1,234,567 cycles\n2.468 instructions\n", "ambiguous"),
    ("12,34 cycles\n", "ambiguous"),
    (text_of(PRIMER)[:100], "cut short"),
    ("1000,,cycles,5,100.00,,\n2000,,instr", "cut short"),
    *((f"1000,,cycles,5,100.00,,\n{count},,instructions,5,100.00,,\n", "not a number") for count in ("many", "#REF!", "")),
    ("", "no output of perf stat"),
    ("12 angry men\n3 apples\n", "no output of perf stat"),
    ("PERFILE2\0\0", "not text"),
    ("x" * 2**21, "longer than"),
], ids=lambda text: text[:20].strip("\0"))
def test_bad_input_gets_a_message_and_no_verdict(text, words):
    done = perfguard("explain", "-", input=text)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr


def test_a_bad_file_does_not_hide_the_others(work):
    (work / "good").write_text(text_of(PRIMER).replace("./bench", "\x07title"))
    done = perfguard("explain", work / "absent", work / "good")
    assert done.returncode == 2 and "l1-cache" in done.stdout and "\x07" not in done.stdout


@pytest.mark.parametrize("form", ["", "-r2", "-x,", "-x; -r2", "-j", "-I20", "-I20 -x,", "-I20 -j"])
@pytest.mark.needs("perf-events", "perf")
def test_real_perf_is_read(form):
    argv = ["perf", "stat", "-e", "page-faults,minor-faults", *form.split(), "sleep", "0.05"]
    done = subprocess.run(argv, capture_output=True, text=True, env=os.environ | {"LC_ALL": "C"}, check=False)
    assert done.returncode == 0, done.stderr
    faults = [count or 0 for block in explain(done.stderr) for count in counts_in(block).values()]
    assert len(faults) == done.stderr.count("-faults") and 20 < sum(faults) < 2000
