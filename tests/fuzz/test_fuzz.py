"""A brief, repeatable run of each fuzz target. scripts/fuzz runs them for longer."""

import subprocess

import pytest
import seeds

# A count rather than a time, so that a busy machine tries as many inputs.
RUNS = {source.stem.removeprefix("fuzz_"): 10000 for source in sorted(seeds.HERE.glob("fuzz_*.c"))}
RUNS |= {"events": 500, "runs": 5000, "samples": 5000, "trace": 2000, "trace_file": 2000}


@pytest.mark.parametrize("target", RUNS)
def test_parser_survives_fuzzing(target, work):
    seeds.write(target, work / "corpus")
    argv = [seeds.BUILT / f"fuzz_{target}", "-seed=1", f"-runs={RUNS[target]}", "-timeout=20", "corpus"]
    done = subprocess.run(argv, cwd=work, capture_output=True, text=True, errors="replace", timeout=600)
    assert done.returncode == 0, done.stderr[-6000:]
    assert f"Done {RUNS[target]} runs" in done.stderr
