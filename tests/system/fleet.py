"""For tests of what a supervisor shows to other programs."""

import functools
import json
import re
import tempfile
import urllib.request
from pathlib import Path

from harness import SCRATCH
from shapes import Subject, shape

HOSTILE_NAME = '=<b>"a\\b"}\n\x1b[31m%s 漢字'
HOSTILE_AS_TEXT = '=<b>"a\\b"}\\x0a\\x1b[31m%s 漢字'


@functools.cache
def learned_profile():
    return Subject(Path(tempfile.mkdtemp(dir=SCRATCH)), shape("single_loop.c")).learn().profile.read_text()


def server_in(folder, **names):
    """A server that is ready to guard. Its types may be given other names."""
    folder.mkdir(exist_ok=True)
    server = Subject(folder, shape("single_loop.c"))
    profile = json.loads(learned_profile())
    for kind in profile["types"]:
        kind["name"] = names.get(kind["name"], kind["name"])
    server.profile.write_text(json.dumps(profile))
    return server


def fetch(port, path, method="GET"):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(f"http://127.0.0.1:{port}{path}", method=method), timeout=30) as reply:
        return reply.read().decode()


def scrape(port):
    """Each sample's name, without the prefix, its labels and its value."""
    samples = []
    for name, labels, value in re.findall(r"^perfguard_(\w+)(\{.*\})? (\S+)$", fetch(port, "/metrics"), re.M):
        pairs = re.findall(r'(\w+)=("(?:[^"\\]|\\.)*")', labels)
        samples.append((name, {key: json.loads(text) for key, text in pairs}, float(value)))
    return samples


def metric(port, name, **labels):
    """The sum of the samples that have these labels. There must be some."""
    values = [value for found, has, value in scrape(port) if found == name and labels.items() <= has.items()]
    assert values, f"no {name} with {labels}"
    return sum(values)
