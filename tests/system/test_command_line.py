"""Every command answers alike. They are found from `perfguard --help`, so a new one is held to the same."""

import functools
import os
import random
import re
import shutil
import subprocess
from typing import NamedTuple

import pytest
from harness import FIXTURES, PERFGUARD, perfguard

pytestmark = pytest.mark.quick


class Usage(NamedTuple):
    """A command line that would do. {profile} and the like are files that it reads, and {out} is what it writes."""

    line: str
    writes: str = ""  # The kind of file that {out} is.
    prints: bool = False  # On standard output, and whatever the machine allows.


USAGES = {
    "learn": Usage("-o {out} -- ./witness", "profile"),
    "run": Usage("-p {profile} -o {out} -- ./witness"),
    "attach": Usage("2147483647"),
    "report": Usage("{store}", prints=True),
    "top": Usage("store"),
    "show": Usage("{profile}", prints=True),
    "refine": Usage("-p {profile} -o {out} {store}", "profile", prints=True),
    "diff": Usage("{profile} profile", prints=True),
    "inject": Usage("-p {profile} -o {out} {program}", "program"),
    "stat": Usage("-e page-faults -o {out} -- ./witness", "text"),
    "record": Usage("-o {out} -- ./witness", "store"),
    "explain": Usage("{counts}", prints=True),
    "audit": Usage("--from {samples} --true=a=100", prints=True),
    "audit events": Usage("--healthy {samples} --abnormal others", prints=True),
    "detect collect": Usage("--software -o {out} -- ./witness", "text"),
    "detect train": Usage("-o {out} {samples}", "model"),
    "detect score": Usage("-m {model} {samples}", prints=True),
    "detect watch": Usage("-m {model} -- ./witness"),
    "detect eval": Usage("--train {samples} --healthy others --abnormal odd", prints=True),
    "detect returns": Usage("--simulate -o {out} -- ./witness", "text"),
    "doctor": Usage("", prints=True),
}
STAND_IN_FOR_A_PROGRAM = {"run", "stat", "record", "detect collect", "detect watch"}
NEED_NO_ARGUMENTS = {"audit", "doctor"}
# perf's habits give some letters a second meaning.
LETTERS = {"o": "output", "q": "quiet", "f": "format", "e": "event", "c": "period", "p": "profile pid", "h": "help"}
BAD_VALUES = {
    "N": ["x", "-1", "1.5", "", "1e30"],
    "HZ": ["0", "1kHz"],
    "PID": ["0", "12,345", "99999999999"],
    "DURATION": ["0", "1,5", "nan", "5 weeks", ""],
    "SIZE": ["0", "-1", "1X", "1e9G", ""],
    "PERCENT": ["x", "-1", ""],
    "SHARE": ["0", "2", "nan"],
    "TIME": ["15", "2025-02-30"],
}


@functools.cache
def help_of(command):
    done = perfguard(*command.split(), "--help")
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def commands_under(command):
    listed = re.search(r"^Commands.*\n((?:  .*\n)+)", help_of(command), re.M)
    for word in re.findall(r"^  (\w+)", listed[1] if listed else "", re.M):
        yield (name := f"{command} {word}".strip())
        yield from commands_under(name)


def options_of(command):
    """The letter, name and placeholder of each."""
    return re.findall(r"^  (?:-(\w), |    )--([\w-]+)(?:=(\S+))?", help_of(command), re.M)


ALL = ["", *commands_under("")]
GROUPS = [command for command in ALL if re.match(r"Usage: [\w ]+ COMMAND", help_of(command))]
COMMANDS = [command for command in ALL if command not in GROUPS]


def error_status(command):
    return 125 if command in STAND_IN_FOR_A_PROGRAM else 2


def samples(seed, mean=100):
    draw = random.Random(seed).gauss
    return "a,b\n" + "".join(f"{draw(mean, 5):.0f},{draw(1000, 50):.0f}\n" for _ in range(300))


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    shutil.copyfile(FIXTURES / "formats" / "profile-1-full.json", folder / "profile")
    shutil.copyfile(FIXTURES / "formats" / "store-1.sqlite", folder / "store")
    shutil.copy(shutil.which("true"), folder / "program")
    for name, text in ("samples", samples(1)), ("others", samples(2)), ("odd", samples(3, mean=200)):
        (folder / name).write_text(text)
    (folder / "counts").write_text("1000,,instructions,100,100.00,,\n2000,,cycles,100,100.00,,\n")
    (folder / "witness").write_text("#!/bin/sh\n: >ran\n")
    (folder / "witness").chmod(0o755)
    (folder / "folder").mkdir()
    assert perfguard("detect", "train", "-o", "model", "samples", cwd=folder).returncode == 0
    return folder


@pytest.fixture
def files(originals, work):
    return shutil.copytree(originals, work / "files")


def words_of(command, **instead):
    names = {"out": "new"} | instead
    line = USAGES[command].line.split()
    return [*command.split(), *(names.get(word[1:-1], word[1:-1]) if word[0] == "{" else word for word in line)]


def contents(folder):
    """Reading a store may leave SQLite's own two files beside it."""
    paths = (path for path in folder.iterdir() if path.is_file() and not path.name.endswith(("-shm", "-wal")))
    return {path.name: path.read_bytes() for path in paths}


def refusal(command, words, folder):
    """What it said, having printed nothing, started nothing, and neither changed nor left a file."""
    before = contents(folder)
    done = perfguard(*words, cwd=folder)
    assert (done.returncode, done.stdout) == (error_status(command), ""), (words, done.stderr)
    assert done.stderr.startswith(("perfguard: ", f"perfguard {command}: ")), words
    assert contents(folder) == before, words
    return done.stderr


def test_every_command_has_a_usage_here():
    assert COMMANDS == list(USAGES)


@pytest.mark.parametrize("command", ALL)
def test_each_way_to_ask_for_help_gives_the_same(command):
    words = command.split()
    assert help_of(command).startswith(" ".join(["Usage: perfguard", *words, ""]))
    for asking in [*words, "-h"], ["help", *words]:
        assert perfguard(*asking).stdout == help_of(command)
    for flag in "--version", "-V":
        assert re.fullmatch(r"perfguard \d+\.\d+\S*\n", perfguard(*words, flag).stdout)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_ends_by_saying_how_the_command_exits(command):
    last = " ".join(help_of(command).split("\n\n")[-1].split())
    assert last.startswith("Exits") and f" {error_status(command)} " in last
    assert help_of(command).count("Exits") == 1


def test_asking_for_help_starts_nothing(files):
    assert perfguard("help", "stat", "./witness", cwd=files).stdout == help_of("stat")
    assert not (files / "ran").exists()


def test_a_name_has_one_letter_and_a_letter_its_usual_name():
    letters = {}
    for command in COMMANDS:
        for letter, name, _ in options_of(command):
            assert name in LETTERS.get(letter, name).split(), command
            if (command, name) != ("audit", "period"):  # That one describes a file, and sets no period.
                assert letters.setdefault(name, letter) == letter, (command, name)


@pytest.mark.parametrize(
    "line, words",
    [
        ("lern -o profile", "no command 'lern'\n +Did you mean learn"),
        ("detect trian", "no command 'trian'\n +Did you mean train"),
        ("train", "Did you mean detect train"),
        ("help lern", "Did you mean learn"),
        ("frobnicate", "'perfguard --help' lists them"),
        ("--frobnicate", "unrecognized option"),
        ("", "Usage: perfguard COMMAND"),
        ("detect", "Usage: perfguard detect COMMAND"),
        ("doctor now", "did not expect 'now'"),
        ("diff a b c", "did not expect 'c'"),
    ],
)
def test_a_mistaken_command_is_pointed_the_right_way(line, words):
    done = perfguard(*line.split())
    assert (done.returncode, done.stdout) == (2, "") and re.search(words, done.stderr), done.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_missing_arguments_and_unknown_options_are_refused(command, files):
    if command not in NEED_NO_ARGUMENTS:
        assert len(refusal(command, command.split(), files).splitlines()) >= 2  # What is wrong, and what to try.
    said = refusal(command, [*command.split(), "--frobnicate"], files)
    assert "--frobnicate" in said and f"perfguard {command} --help" in " ".join(said.split())


@pytest.mark.parametrize("command", COMMANDS)
def test_a_bad_value_is_refused_by_its_options_name(command):
    for _, name, placeholder in options_of(command):
        values = ["xml", ""] if "|" in placeholder else BAD_VALUES.get(placeholder, [])
        for value in [] if name.startswith("sim-") else values:
            done = perfguard(*command.split(), f"--{name}={value}", "--help")
            assert done.returncode == error_status(command) and f": --{name} takes " in done.stderr, (name, value)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_choice_and_every_spelling_of_a_value_is_taken(command):
    good = {
        "N": ["1e1", "010"],
        "DURATION": ["5", "25ms", "1.5 s", "2m"],
        "SIZE": ["32", "32K", "32KiB"] if command == "record" else ["64", "64M", "1.5GiB"],
        "PERCENT": ["10", "2.5%"],
        "SHARE": ["0.01", "1 %"],
    }
    for _, name, placeholder in options_of(command):
        values = placeholder.split("|") if "|" in placeholder else good.get(placeholder, [])
        if values and not name.startswith("sim-"):
            done = perfguard(*command.split(), *(f"--{name}={value}" for value in values), "--help")
            assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("command", [command for command, usage in USAGES.items() if "{" in usage.line])
def test_an_input_that_is_missing_or_of_another_kind_is_named(command, files):
    for kind in set(re.findall(r"{(\w+)}", USAGES[command].line)) - {"out"}:
        for wrong in "missing", "folder", "model" if kind == "store" else "store":
            assert wrong in refusal(command, words_of(command, **{kind: wrong}), files), kind


@pytest.mark.parametrize("command", [command for command, usage in USAGES.items() if usage.writes])
def test_an_output_that_cannot_be_written_or_would_destroy_a_file_is_refused(command, files):
    usage = USAGES[command]
    others = {"store", "profile", "model", "program"} - {usage.writes}
    inputs = set(re.findall(r"(?:{|\./)(\w+)", usage.line)) - {"out", usage.writes}
    for path in {"missing/new", "folder"} | others | inputs:
        assert path in refusal(command, words_of(command, out=path), files)
    for path in [""] if usage.writes == "text" else ["", "-"]:
        assert "--output takes" in refusal(command, words_of(command, out=path), files)


@pytest.mark.parametrize("command", [command for command, usage in USAGES.items() if usage.writes == "text"])
def test_an_output_that_the_program_is_given_too_is_refused(command, files):
    assert "overwritten" in refusal(command, [*words_of(command, out="counts"), "./counts"], files)


@pytest.mark.parametrize("command, kind", [("refine", "profile"), ("detect train", "model")])
def test_an_output_of_the_same_kind_is_replaced(command, kind, files):
    shutil.copy(files / kind, files / "new")
    before = (files / "new").stat().st_ino
    assert perfguard(*words_of(command), cwd=files).returncode == 0
    assert (files / "new").stat().st_ino != before


@pytest.mark.parametrize("command", ALL)
def test_lost_output_is_an_error(command, files):
    lines = [[*command.split(), "--help"]]
    if command in USAGES and USAGES[command].prints:
        lines.append(words_of(command))
    for words in lines:
        with open("/dev/full", "w", encoding="ascii") as full:
            for stdout in {"stdout": full}, {"preexec_fn": lambda: os.close(1)}:
                done = subprocess.run([PERFGUARD, *words], stderr=subprocess.PIPE, text=True, cwd=files, **stdout)
                assert done.returncode == error_status(command), words
                assert done.stderr.count("cannot write to standard output") == 1, done.stderr


@pytest.mark.parametrize("words", [["explain", "missing", "counts"], ["report", "missing", "store"],
                                   ["detect", "score", "-m", "model", "missing", "samples"]])
def test_of_several_inputs_a_bad_one_is_named_and_the_rest_are_read(words, files):
    done = perfguard(*words, cwd=files)
    assert done.returncode == 2 and "missing" in done.stderr and done.stdout


@pytest.mark.parametrize("words", [["train", "-o", "new"], ["score", "-m", "model"]])
def test_quiet_leaves_out_the_summary(words, files):
    loud, quiet = (perfguard("detect", *words, *more, "samples", cwd=files) for more in ([], ["-q"]))
    assert quiet.stdout == loud.stdout
    assert quiet.stderr.splitlines() == loud.stderr.splitlines()[:-1]


def test_a_heading_cannot_steer_the_terminal(files):
    for name in "samples", "others", "odd":
        (files / name).write_text((files / name).read_text().replace("a,b", "a\a,b"))
    assert perfguard("detect", "train", "-o", "model", "samples", cwd=files).returncode == 0
    for words in words_of("detect eval"), words_of("audit events"), words_of("detect score", samples="odd"):
        done = perfguard(*words, cwd=files)
        assert "a\\x07" in done.stdout and "\a" not in done.stdout + done.stderr


def test_an_error_is_not_dropped_behind_output_that_is_yet_to_be_read(work):
    """As under `2>&1 | less`. Only a command that shares the pipe with a program may drop messages."""
    reading, writing = os.pipe()
    os.write(writing, b"." * 40000)
    status = subprocess.run([PERFGUARD, "report", work / "missing.db"], stderr=writing, timeout=60).returncode
    os.close(writing)
    with open(reading) as pipe:
        assert status == 2 and "missing.db" in pipe.read()
