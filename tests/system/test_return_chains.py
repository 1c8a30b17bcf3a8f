"""detect returns, on the simulated PMU."""

import json

import pytest
from capabilities import has
from harness import FIXTURES, compiled, perfguard


@pytest.fixture(autouse=True)
def own_audits(work, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(work))


def chain(pages):
    return [compiled("returns/chain.c", FIXTURES / "returns/chain.S"), pages]


def ordinary(kind):
    return [compiled("returns/ordinary.cc", compiler="g++"), kind]


def detect(command, *options):
    """The findings, and each rule's verdict."""
    done = perfguard("detect", "returns", "--simulate", "--rule=both", "--format=json", *options, "--", *command)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    verdicts = {line["rule"]: line["verdict"] for line in lines if line["kind"] == "summary"}
    assert done.returncode == (0 if set(verdicts.values()) == {"clean"} else 1), done.stderr
    assert {line["source"] for line in lines} == {"simulated"}
    return [line for line in lines if line["kind"] == "finding"], verdicts


def test_short_chain_is_flagged_where_it_ran():
    findings, verdicts = detect(chain(0), "--sim-fault-extra=1")
    assert verdicts == {"plain": "flagged", "corrected": "flagged"}
    assert [(f["instructions"], f["frame"]) for f in findings] == [(16, "chain!return_through_chain")] * 2


def test_fresh_pages_hide_the_chain_from_the_plain_rule_only():
    (finding,), verdicts = detect(chain(500), "--sim-fault-extra=1")
    assert verdicts == {"plain": "clean", "corrected": "flagged"}
    assert (finding["counted"], finding["page_faults"], finding["instructions"]) == (516, 500, 16)


def test_unusual_overcount_is_unjudged_until_it_is_audited():
    assert detect(chain(500), "--sim-fault-extra=3")[1]["corrected"] == "unjudged"
    assert perfguard("audit", "--simulate", "--sim-fault-extra=3").returncode in (0, 1)
    assert detect(chain(500), "--sim-fault-extra=3")[1]["corrected"] == "flagged"


def test_audited_skid_is_allowed_for():
    assert perfguard("audit", "--simulate", "--sim-skid=10-30").returncode in (0, 1)
    assert detect(chain(0), "--sim-skid=10-30")[1] == {"plain": "clean", "corrected": "flagged"}


def test_long_skid_is_never_taken_for_clean():
    assert detect(chain(0), "--sim-skid=200")[1] == {"plain": "clean", "corrected": "unjudged"}


def test_deep_recursion_and_a_pipeline_are_clean():
    for command in ordinary("recursion"), ["sh", "-c", "seq 1000 | tac >/dev/null"]:
        assert detect(command) == ([], {"plain": "clean", "corrected": "clean"})


def test_each_burst_after_an_exception_is_one_false_alarm():
    findings, _ = detect(ordinary("exceptions"), "--rule=corrected")
    assert [finding["verdict"] for finding in findings] == ["flagged"] * 200


def test_dead_counters_clear_nothing():
    assert detect(chain(0), "--sim-dead=instructions")[1] == {"plain": "unjudged", "corrected": "unjudged"}
    done = perfguard("detect", "returns", "--simulate", "--sim-dead=return-misses", "--", *chain(0))
    assert done.returncode == 2 and "counted nothing" in done.stderr and not done.stdout


def test_text_says_simulated_and_may_go_to_a_file(work):
    (work / "out").write_text("stale")
    done = perfguard("detect", "returns", "--simulate", "-o", work / "out", "--", *chain(0))
    assert (done.returncode, done.stdout) == (1, "")
    assert (work / "out").read_text().startswith("flagged by the corrected rule: 6 mispredicted returns in 16 instructions")
    assert perfguard("detect", "returns", "--simulate", "-o", work / "out", "--", work / "absent").returncode == 2
    assert "[simulated]" in (work / "out").read_text()


def test_hardware_is_used_or_its_lack_is_explained():
    if has("counters"):
        # Not every CPU has an event for returns alone.
        assert "[hardware]" in perfguard("detect", "returns", "--summary", "-e", "branch-misses", "--", *chain(0)).stdout
    else:
        done = perfguard("detect", "returns", "--summary", "--", *chain(0))
        assert (done.returncode, done.stdout) == (2, "") and "--simulate" in done.stderr


@pytest.mark.parametrize("option", ["-m0", "-m65", "-m6,", "-t5", "-tx", "--rule=best", "--format=xml", "-ea,b"])
def test_bad_option_is_refused(option):
    done = perfguard("detect", "returns", "--simulate", option, "--", "echo", "ran")
    assert done.returncode == 2 and done.stderr and not done.stdout
