"""How well the temporal model works: on real programs, under skid, beside noise, and on public data."""

import argparse
import functools
import hashlib
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PERFGUARD = ROOT / "build" / "perfguard"

CONTROL_FLOW = ("stores", "indirect-calls", "returns", "return-misses")
DATA = ("L1-dcache-load-misses", "dTLB-load-misses")
PERIOD = 65536
QUANTA = 8  # The modelled scheduler switches at this many places in a period.
HEALTHY_SEEDS, ABNORMAL_SEEDS = range(8), range(8, 12)

Row = list[float]
Result = dict[str, Any]


@functools.cache
def library() -> Path:
    source = ROOT / "tests" / "fixtures" / "detect" / "planted.c"
    subprocess.run(["gcc", "-O2", "-shared", "-fPIC", source, "-o", "planted.so"], check=True)
    return Path("planted.so").resolve()


def preloaded(calls: int = 0, span: int = 10) -> list[str]:
    return ["env", f"LD_PRELOAD={library()}", f"PLANTED_CALLS={calls}", f"PLANTED_SPAN={span}"]


def numbers(seed: int, form: str) -> str:
    chance = random.Random(seed)
    Path("input").write_text("".join(f"{chance.randrange(10**6):{form}}\n" for _ in range(20000)))
    return "input"


def gzip(seed: int, is_changed: bool) -> list[str]:
    return ["gzip", "-c", numbers(seed, "x" if is_changed else "d")]


def sqlite(calls: int, seed: int, is_changed: bool) -> list[str]:
    query = (
        "CREATE TABLE t (k TEXT PRIMARY KEY);"
        f"WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {4000 + 50 * (seed % 4)}) "
        f"INSERT INTO t SELECT printf('%x-%d', i * {7919 + 2 * seed} % 10007, i) FROM n;"
        "SELECT count(DISTINCT upper(k)) FROM t"
    )
    return [*preloaded(calls if is_changed else 0), "sqlite3", ":memory:", query]


def perl(seed: int, is_changed: bool) -> list[str]:
    script = "chomp; my %digits; $digits{$_}++ for /(...)/g; $seen{join '', sort keys %digits} = 1; exit if $. > 7000"
    environment = [*preloaded(span=22 if is_changed else 10), f"PERL_HASH_SEED={seed + 1}"]
    return [*environment, "perl", "-ne", script, numbers(seed, "d")]


@dataclass(frozen=True)
class Case:
    name: str
    command: Callable[[int, bool], list[str]]
    events: tuple[str, ...]


GZIP = Case("gzip, given hexadecimal for decimal", gzip, CONTROL_FLOW)
SQLITE_SLIGHT = Case("sqlite3, 2 more indirect calls in malloc", functools.partial(sqlite, 2), CONTROL_FLOW)
SQLITE = Case("sqlite3, 10 more indirect calls in malloc", functools.partial(sqlite, 10), CONTROL_FLOW)
PERL = Case("perl, only addresses changed, with L1 and TLB misses", perl, CONTROL_FLOW + DATA)
FILES = (Path(f"{number}.csv") for number in itertools.count())


def collect(command: Sequence[str], events: Iterable[str], seed: int, period: int, skid: int = 0) -> Path:
    options = ["--simulate", f"--sim-skid=0-{skid}", f"--sim-seed={seed}", "-e", ",".join(events), "-c", str(period)]
    path = Path(hashlib.sha256(repr((options, command)).encode()).hexdigest()[:16] + ".csv")
    if not path.exists():
        argv = [str(PERFGUARD), "detect", "collect", *options, "-o", "partial", "--", *command]
        subprocess.run(argv, capture_output=True, check=True)
        Path("partial").rename(path)
    return path


def runs(case: Case, period: int = PERIOD, skid: int = 0) -> list[Path]:
    """The healthy ones, and then the abnormal."""
    seeds = [*HEALTHY_SEEDS, *ABNORMAL_SEEDS]
    return [collect(case.command(seed, seed in ABNORMAL_SEEDS), case.events, seed, period, skid) for seed in seeds]


def rows_of(path: Path) -> list[Row]:
    return [[float(cell) for cell in line.split(",")[3:]] for line in path.read_text().splitlines()[2:]]


def table(events: Iterable[str], rows: Iterable[Row]) -> Path:
    path = next(FILES)
    with path.open("w") as file:
        print(*events, sep=",", file=file)
        file.writelines(",".join(f"{count:.0f}" for count in row) + "\n" for row in rows)
    return path


def evaluate(*arguments: str | Path) -> Result:
    argv: list[str | Path] = [PERFGUARD, "detect", "eval", "--format=json", *arguments]
    done = subprocess.run(argv, capture_output=True, check=False)
    if done.returncode:
        sys.exit(done.stderr.decode())
    result: Result = json.loads(done.stdout)
    return result


def evaluate_runs(paths: Sequence[Path]) -> Result:
    return evaluate("--healthy", *paths[: len(HEALTHY_SEEDS)], "--abnormal", *paths[len(HEALTHY_SEEDS):])


def auc(result: Result) -> str:
    low, high = result["auc_interval"]
    return f"{result['auc']:.3f} ({low:.3f}-{high:.3f})"


def show(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def begin(title: str, *headings: str) -> None:
    print(f"\n{title}\n")
    show(*headings)
    print("|---" * len(headings) + "|")


FULL_HEADINGS = ("AUC (95% interval)", "By run", "Found at 0.1%", "At 1%", "Best single event")


def show_in_full(name: str, result: Result) -> None:
    rival = result["best_single_event"]
    found = [f"{result[key]:.0%}" for key in ("detection_at_0.1%", "detection_at_1%")]
    show(name, auc(result), f"{result['run_auc']:.2f}", *found, f"{rival['auc']:.3f}, {rival['event']}")


def study_programs() -> None:
    begin("Planted changes (simulated)", "Program and change", *FULL_HEADINGS)
    for case in (GZIP, SQLITE_SLIGHT, SQLITE, PERL):
        show_in_full(case.name, evaluate_runs(runs(case)))
    blind = [table(CONTROL_FLOW, (row[: len(CONTROL_FLOW)] for row in rows_of(path))) for path in runs(PERL)]
    show_in_full("the same runs, with the four default events", evaluate_runs(blind))


def study_skid() -> None:
    begin("AUC as skid grows (simulated)", "Skid, up to", "gzip", "gzip, raw counts", "perl", "perl, raw counts")
    for skid in (0, 1000, 10000, 60000):
        cells = []
        for case in (GZIP, PERL):
            paths = runs(case, skid=skid)
            cells += [evaluate_runs(paths), evaluate_runs([table(case.events, rows_of(path)) for path in paths])]
        show(f"{skid:,}", *(f"{result['auc']:.3f}" for result in cells))


def schedule(own: list[Row], noise: list[Row], chance: random.Random) -> Iterator[tuple[bool, Row]]:
    """Both take turns on one CPU, each of up to three periods. Says of each quantum whether it is the program's."""
    own_rows, noise_rows = iter(own), itertools.islice(itertools.cycle(noise), chance.randrange(len(noise)), None)
    while turn := list(itertools.islice(own_rows, chance.randint(1, 3 * QUANTA))):
        yield from ((True, row) for row in turn)
        yield from ((False, row) for row in itertools.islice(noise_rows, chance.randint(1, 3 * QUANTA)))


def samples(quanta: Iterable[tuple[bool, Row]]) -> Iterator[tuple[bool, Row]]:
    """What one counter gives at each interrupt, and whether the program was running then."""
    for period in zip(*[iter(quanta)] * QUANTA):
        yield period[-1][0], [sum(counts) for counts in zip(*(row for _, row in period))]


WAYS: dict[str, Callable[[Iterator[tuple[bool, Row]]], Iterable[Row]]] = {
    "Saved and restored at each switch": lambda cpu: (row for _, row in samples(each for each in cpu if each[0])),
    "For the CPU, filtered at the interrupt": lambda cpu: (row for is_own, row in samples(cpu) if is_own),
    "For the CPU, unfiltered": lambda cpu: (row for _, row in samples(cpu)),
}


def study_collection() -> None:
    cases, quantum = (GZIP, SQLITE, PERL), PERIOD // QUANTA
    begin("AUC beside a noisy process (simulated)", "Counters", "gzip", "sqlite3", "perl")
    noisy = ["sh", "-c", f"sort -n {numbers(99, 'd')} | awk '{{ n[$1 % 5000] += $1 }}'"]
    noise = {case: rows_of(collect(noisy, case.events, 0, quantum)) for case in cases}
    recorded = {case: [rows_of(path) for path in runs(case, quantum)] for case in cases}
    for name, way in WAYS.items():
        chance = random.Random(0)
        tables = ([table(case.events, way(schedule(own, noise[case], chance))) for own in recorded[case]] for case in cases)
        show(name, *(auc(evaluate_runs(paths)) for paths in tables))


def cost_of(*arguments: str | Path) -> str:
    argv: list[str | Path] = [PERFGUARD, "detect", *arguments]
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        start = time.monotonic()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        sys.exit(f"detect {arguments[0]} failed")
    return f"{time.monotonic() - start:.1f} s | {usage.ru_utime + usage.ru_stime:.1f} s | {usage.ru_maxrss // 1024} MB"


def study_scale() -> None:
    begin("Cost, with four events", "Command", "Windows", "Elapsed", "CPU", "Memory")
    chance = random.Random(0)
    for windows, arguments in ((10**6, ("train", "-o")), (10**5, ("score", "-m"))):
        rows = ([chance.expovariate(1 / mean) for mean in (9e4, 300, 2e3, 20)] for _ in range(windows + 3))
        show(arguments[0], f"{windows:,}", cost_of(*arguments, "model", table(CONTROL_FLOW, rows)))


def halves(path: Path) -> tuple[Path, Path]:
    lines = path.read_text().splitlines(keepends=True)
    first, second = next(FILES), next(FILES)
    first.write_text("".join(lines[: len(lines) // 2]))
    second.write_text("".join(lines[len(lines) // 2:]))
    return first, second


def study_public(folder: Path) -> None:
    begin("Public recordings (hardware)", "Data", *FULL_HEADINGS)
    for load in sorted(folder.glob("t-smade/*/")):
        healthy = sorted(load.glob("normal*"), key=lambda path: len(path.name))
        training, tested = healthy if len(healthy) == 2 else halves(healthy[0])
        result = evaluate("--train", training, "--healthy", tested, "--abnormal", *sorted(load.glob("*spectre*")))
        show_in_full(f"t-smade, {load.name}", result)
    for traces in folder.glob("hiper/"):
        show_in_full("hiper", evaluate("--healthy", traces / "benign.csv", "--abnormal", traces / "ransomware.csv"))


PARTS = {"programs": study_programs, "skid": study_skid, "collection": study_collection, "scale": study_scale}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=[*PARTS, "public"], help="run just this part")
    parser.add_argument("--labelled", type=lambda text: Path(text).resolve(), help="a folder with t-smade/ or hiper/")
    parser.add_argument("--keep", type=Path, help="keep the recordings in this folder, and use those that are there")
    options = parser.parse_args()
    if options.labelled and not any((options.labelled / name).is_dir() for name in ("t-smade", "hiper")):
        parser.error(f"{options.labelled} holds neither t-smade/ nor hiper/")
    if not options.labelled and "public" in (options.only or []):
        parser.error("the public part needs --labelled")
    with tempfile.TemporaryDirectory(prefix="perfguard-study-") as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        os.chdir(folder)
        os.environ["XDG_CACHE_HOME"] = scratch  # So that no earlier audit has a say.
        for name, part in PARTS.items():
            if name in (options.only or PARTS):
                part()
        if options.labelled and "public" in (options.only or ["public"]):
            study_public(options.labelled)
    return 0


if __name__ == "__main__":
    sys.exit(main())
