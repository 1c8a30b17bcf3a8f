"""Builds and trains the releases of tests/fixtures/revise/releases.c."""

import json
import shutil

from harness import compiled, perfguard
from shapes import SHAPES, Subject

KINDS = ("hash", "sort", "scan")


def release(*flags):
    return compiled("revise/releases.c", SHAPES / "requests.c", *flags)


def stripped(*flags):
    return release("-s", "-fvisibility=hidden", *flags)


def load(client, kinds=KINDS, rounds=60):
    for number in range(rounds):
        for kind in kinds:
            client.ask(kind, number)


def install(program, folder):
    (folder / "server").unlink(missing_ok=True)
    return shutil.copy(program, folder / "server")


def trained(folder, program, kinds=KINDS):
    folder.mkdir(exist_ok=True)
    subject = Subject(folder, install(program, folder)).learn(lambda client: load(client, kinds))
    # A busy machine's delays would otherwise decide which stalls are incidents.
    for name in types_of(subject.profile):
        edit(subject.profile, name, threshold_ms=10, learned_threshold_ms=10)
    return subject


def lines_of(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def read(profile):
    return json.loads(profile.read_text())


def types_of(profile):
    return {type["name"]: type for type in read(profile)["types"]}


def edit(profile, name, /, **values):
    whole = read(profile)
    next(type for type in whole["types"] if type["name"] == name).update(values)
    profile.write_text(json.dumps(whole))


def refine(subject, *words):
    """Refines the profile in place, and returns the changes."""
    done = perfguard("refine", "--format=json", "-p", subject.profile, "-o", subject.profile, *words)
    assert done.returncode == 0, done.stderr
    return lines_of(done)
