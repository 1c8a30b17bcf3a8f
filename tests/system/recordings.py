"""What the tests of recordings share."""

import collections
import json
import os
import re
import subprocess

from capabilities import need
from harness import SCRATCH, compiled, perfguard


def busy(*flags):
    """Stripped, and without frame pointers."""
    return compiled("recording/busy.c", "-s", "-fomit-frame-pointer", *flags)


def record(store, *arguments, **options):
    if "--simulate" not in arguments:
        need("perf-events")
    done = perfguard("record", "-o", store, *arguments, **options)
    assert done.returncode == 0, done.stderr
    return done


def report(*arguments, **options):
    # perf's copies of binaries, in the home folder, would answer for the files that tests take away.
    options.setdefault("env", os.environ | {"HOME": str(SCRATCH)})
    done = perfguard("report", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def recordings(*arguments, **options):
    return [json.loads(line) for line in report("--format=json", *arguments, **options).splitlines()]


def stacks(*arguments, **options):
    """The samples of each stack, the root first, without the kernel's frames."""
    counts = collections.Counter()
    for line in report("--format=folded", *arguments, **options).splitlines():
        stack, count = line.rsplit(" ", 1)
        counts[tuple(frame for frame in stack.split(";") if not frame.startswith("[kernel]"))] += int(count)
    return counts


def ending(counts, *frames):
    """How many samples have a stack that ends so."""
    return sum(count for stack, count in counts.items() if stack[-len(frames):] == frames)


def perf(*arguments, **options):
    need("perf-events", "perf")
    return subprocess.run(["perf", *map(str, arguments)], capture_output=True, timeout=120, check=True, **options).stdout


def perf_record(output, *arguments):
    scope = ["--user-callchains"] if os.geteuid() else []  # Some kernels refuse an ordinary user's event otherwise.
    return perf("record", *scope, "--no-buildid-cache", "--no-bpf-event", "-o", output, *arguments)


def perf_samples(data):
    """What perf itself finds in each function."""
    listing = perf("report", "-i", data, "--stdio", "--no-children", "-g", "none", "-F", "sample,sym", "-q").decode()
    counts = collections.Counter()
    for count, name in re.findall(r"^ *(\d+) +\[.\] (\S+)", listing, re.M):
        counts[name] += int(count)
    return counts
