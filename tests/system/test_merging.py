"""One report of many hosts' stores."""

import random
import re
import resource
import subprocess

import pytest
from harness import perfguard
from recordings import recordings, report
from reports import NOON_S, Stall, make_store, query

pytestmark = pytest.mark.quick

OLD, NEW = "aa" * 20, "bb" * 20


def fleet(work, *stalls_of_hosts):
    return [make_store(work / f"{i}.db", stalls, f"web{i}") for i, stalls in enumerate(stalls_of_hosts)]


def hosts_of_groups(text):
    return sorted(sorted(re.findall(r"web(\d+) \(", line)) for line in text.splitlines() if line.startswith("   hosts:"))


MATCHES = {
    "a name in two builds": ([Stall(), Stall(build=NEW, offset=0x2100)], ["01"]),
    "a compiler's copy": ([Stall(), Stall("compute.isra.0", build=NEW)], ["01"]),
    "two versions of a library": ([Stall(file="/lib/libz.so.1.2"), Stall(file="/opt/libz.so.1.3", build=NEW)], ["01"]),
    "one build under two file names": ([Stall(), Stall(file="/bin/renamed")], ["01"]),
    "no name, in one build": ([Stall(None), Stall(None, file="/bin/renamed")], ["01"]),
    "named on one host only": ([Stall(None), Stall(), Stall(build=NEW, offset=0x2100)], ["012"]),
    "no name, at one offset of two builds": ([Stall(None), Stall(None, build=NEW)], ["0", "1"]),
    "no name and no build ID": ([Stall(None, build=""), Stall(None, build="")], ["0", "1"]),
    "a name in two programs": ([Stall(), Stall(file="/bin/other", build=NEW)], ["0", "1"]),
    "overloads": ([Stall(), Stall(offset=0x2100), Stall(build=NEW), Stall()], ["03", "1", "2"]),
    "another cause": ([Stall(), Stall(cause="paging")], ["0", "1"]),
}


@pytest.mark.parametrize("case", MATCHES)
def test_culprits_merge_only_on_a_sure_match_in_any_order(work, case):
    stalls, groups = MATCHES[case]
    stores, shuffle = fleet(work, *([stall] for stall in stalls)), random.Random(1).shuffle
    for _ in range(6):
        assert hosts_of_groups(report(*stores)) == list(map(list, groups))
        shuffle(stores)


def test_hosts_and_ids_are_told_apart(work):
    stores = fleet(work, [Stall(), Stall(ms=300)], [Stall(ms=500, build=NEW)], [])
    text = report(*stores, stores[0])
    assert "3 incidents, 900 ms in all\n   hosts:   2 of 3: web0 (2), web1 (1)\n   builds:  2 of server" in text
    assert re.findall(r"incident (\S+:\d)", text) == [f"{stores[1]}:1", f"{stores[0]}:2", f"{stores[0]}:1"]
    assert "took 500 ms" in report(f"--incident={stores[1]}:1") and "took 300 ms" in report("--incident=2", *stores)
    ambiguous = perfguard("report", "--incident=1", *stores)
    assert (ambiguous.returncode, ambiguous.stdout) == (2, "") and f"--incident {stores[1]}:1" in ambiguous.stderr
    assert [(i["store"], i["id"], i["host"], i["culprit_key"]) for i in recordings(*stores)] == [
        (str(stores[host]), number, f"web{host}", "server!compute") for host, number in [(0, 1), (0, 2), (1, 1)]
    ]


def test_hosts_of_one_name_are_known_by_their_stores(work):
    for name in "a.db", "b.db":
        make_store(work / name, [Stall()], "localhost")
    report("a.db", "b.db", cwd=work)  # This leaves SQLite's own files beside them.
    assert "localhost in a.db (1), localhost in b.db (1)" in report(*sorted(path.name for path in work.iterdir()), cwd=work)


DAMAGE = {
    "cut short": lambda whole: whole[:6000],
    "no database": lambda whole: b"404 Not Found\n",
    "a page of incidents lost": lambda whole: whole[:-4096] + bytes(4096),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_store_is_named_once_and_the_others_are_reported(work, damage):
    stores = fleet(work, [Stall()], [Stall(at_s=NOON_S + i) for i in range(200)], [Stall()])
    stores[1].write_bytes(DAMAGE[damage](stores[1].read_bytes()))
    for form in "text", "json", "csv", "trace":
        done = perfguard("report", f"--format={form}", *stores)
        assert done.returncode == 2 and done.stderr.count(str(stores[1])) == 1 and "1 of the 3 files" in done.stderr
        assert "web0" in done.stdout and "web2" in done.stdout


def test_incident_that_cannot_be_read_again_keeps_its_place(work):
    (store,) = fleet(work, [Stall(ms=300)])
    query(store, "ALTER TABLE incidents RENAME COLUMN id TO first_id")
    query(store, "ALTER TABLE incidents ADD COLUMN id DEFAULT 1.5")  # It reads as 1, by which it is not found.
    text = report(store)
    assert "On CPU in compute: 1 incident" in text and "get took 300 ms" in text and "no stack: it expired" in text


def test_more_stores_and_builds_than_may_be_open(work):
    def built(number):
        program, build = work / f"server{number}", f"{number + 1:040x}"
        flags = "-nostdlib", "-Wl,-e,hot,-Ttext=0x402000", f"-Wl,--build-id=0x{build}", "-no-pie"
        subprocess.run(["gcc", "-xc", "-", *flags, "-o", program], input=b"void hot(void) {}", check=True)
        return Stall(None, file=str(program), build=build, offset=0x402000)

    builds = list(map(built, range(10)))
    stores = fleet(work, *([builds[i % 10]] for i in range(40)))
    found = recordings(*stores, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (20, 20)))
    assert [incident["culprit"] for incident in found] == [f"server{i % 10}!hot" for i in range(40)]
