"""Both return rules on the simulated PMU: what they catch, and their false alarms. See docs/return-chains.md."""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PERFGUARD = ROOT / "build" / "perfguard"
FIXTURES = ROOT / "tests" / "fixtures" / "returns"
RULES = ["plain", "corrected"]
MISSES, WITHINS, USUAL = [4, 6, 8, 12], [16, 36, 64, 128], (6, 36)
OVERCOUNT = ["--simulate", "--sim-fault-extra", "1"]
SKIDS = ["0-4", "10-30", "50-200"]

CHAINS = {"chain": ["./chain", "0"], "padded chain": ["./chain", "500"]}
QUERY = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 30000) SELECT count(DISTINCT i * i % 977) FROM n"
REAL = {
    "gzip": ["gzip", "-c", "numbers"],
    "sort": ["sort", "numbers"],
    "sqlite3": ["sqlite3", ":memory:", QUERY],
    "bash": ["bash", "-c", "f() { (($1)) || return 0; f $(($1 - 1)); }; for i in {1..50}; do f 20; done"],
    "perl": ["perl", "-ne", "eval { die if /7/ }; $seen{$_ % 977}++", "numbers"],
    "python": ["/usr/bin/python3", "-c", "import argparse, json; json.dumps([argparse.Namespace(a=1).a] * 9999)"],
    "gcc": ["gcc", "-O2", "-S", "-o", "/dev/null", str(FIXTURES / "chain.c")],
}
ORDINARY = {kind: ["./ordinary", kind] for kind in ("recursion", "tree-recursion", "longjmp", "exceptions", "coroutines")}

Sweep = dict[tuple[str, int, int], dict[str, Any]]  # Summaries, by rule, M and T.


def perfguard(folder: Path, *arguments: str) -> None:
    environment = os.environ | {"XDG_CACHE_HOME": str(folder), "PYTHONHASHSEED": "0", "PERL_HASH_SEED": "0"}
    done = subprocess.run([PERFGUARD, *arguments], cwd=folder, env=environment, capture_output=True, check=False)
    if done.returncode not in (0, 1):
        sys.exit(done.stderr.decode(errors="replace"))


def sweep(folder: Path, pmu: list[str], command: list[str]) -> Sweep:
    """Every rule is applied to the one run."""
    limits = ["-m", ",".join(map(str, MISSES)), "-t", ",".join(map(str, WITHINS))]
    output = ["--summary", "--format=json", "-o", "sweep.json"]
    perfguard(folder, "detect", "returns", *pmu, "--rule=both", *limits, *output, "--", *command)
    lines = [json.loads(line) for line in (folder / "sweep.json").read_text().splitlines()]
    if lines[0]["program_status"]:
        sys.exit(f"{command[0]} ended with status {lines[0]['program_status']}")
    return {(line["rule"], line["misses"], line["within"]): line for line in lines}


def table(title: str, header: list[str], rows: list[list[str]]) -> None:
    print(f"\n{title} (simulated; each cell is plain / corrected)\n")
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def verdicts(result: Sweep, limits: tuple[int, int]) -> str:
    return " / ".join(result[rule, *limits]["verdict"] for rule in RULES)


def episodes(results: list[Sweep], limits: tuple[int, int], verdict: str) -> str:
    return " / ".join(f"{sum(result[rule, *limits][verdict + '_episodes'] for result in results):,}" for rule in RULES)


def study_limits(folder: Path) -> None:
    perfguard(folder, "audit", *OVERCOUNT)
    results = {name: sweep(folder, OVERCOUNT, command) for name, command in (CHAINS | REAL | ORDINARY).items()}
    table(
        f"Episodes in each program, at M = {USUAL[0]} and T = {USUAL[1]}",
        ["Program", "Mispredicted returns", "Flagged", "Unjudged"],
        [
            [name, f"{result['plain', *USUAL]['mispredicted_returns']:,}"]
            + [episodes([result], USUAL, verdict) for verdict in ("flagged", "unjudged")]
            for name, result in results.items()
        ],
    )
    table(
        "The sweep",
        ["M", "T", "Chain", "Padded chain", "False alarms, real programs", "False alarms, fixtures"],
        [
            [str(m), str(t)]
            + [verdicts(results[name], (m, t)) for name in CHAINS]
            + [episodes([results[name] for name in group], (m, t), "flagged") for group in (REAL, ORDINARY)]
            for m in MISSES
            for t in WITHINS
        ],
    )


def study_skid(folder: Path) -> None:
    rows = []
    for skid in SKIDS:
        pmu = [*OVERCOUNT, "--sim-skid", skid]
        perfguard(folder, "audit", *pmu)
        python = sweep(folder, pmu, REAL["python"])
        rows.append(
            [skid]
            + [verdicts(sweep(folder, pmu, command), USUAL) for command in CHAINS.values()]
            + [episodes([python], USUAL, verdict) for verdict in ("flagged", "unjudged")]
        )
    table("With planted skid", ["Skid", "Chain", "Padded chain", "python, flagged", "python, unjudged"], rows)


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(["gcc", "-O2", FIXTURES / "chain.c", FIXTURES / "chain.S", "-o", folder / "chain"], check=True)
        subprocess.run(["g++", "-O2", FIXTURES / "ordinary.cc", "-o", folder / "ordinary"], check=True)
        (folder / "numbers").write_text("".join(f"{n}\n" for n in random.Random(1).sample(range(10**6), 30000)))
        study_limits(folder)
        study_skid(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
