"""Choosing incidents, and printing one for a bug report."""

import re
import time

import pytest
from harness import perfguard
from recordings import busy, record, recordings, report, stacks
from reports import MS, NOON_S, Stall, exported, make_store, on_terminal, slices, stored_holder, table

pytestmark = pytest.mark.quick

DAY_S = 86400


@pytest.fixture
def store(work):
    return make_store(work / "a.db", [
        Stall("compute"),
        Stall("flush", NOON_S + 60, 200, "set", "blocked", "fsync", offset=0x3000),
        Stall("operator[]", NOON_S + DAY_S, 300, None, "paging", offset=0x4000),
        Stall(None, time.time() - 300, 400, None, offset=0x5000, more={"queued": [["get", 40, 380 * MS]]}),
        Stall("hang", time.time() - 7200, 7_100_000, finished=False, offset=0x6000),
    ])


@pytest.mark.parametrize("options, ids", [
    ("--since=15m", [4, 5]),
    ("--since=3m", [5]),
    ("--until=1h", [1, 2, 3, 5]),
    ("--since=2025-03-01 --until=2025-03-01", [1, 2]),
    ("--since=2025-03-01T13:01:00+01:00 --until=2025-03-02T12:00:00.000000Z", [2, 3]),
    ("--type=set --type=untyped", [2, 3]),
    ("--type=backlog", [4]),
    ("--type=?et --cause=on-cpu", [1, 5]),
    ("--cause=blocked,paging", [2, 3]),
    ("--culprit=operator[]", [3]),
    ("--culprit=server!flush --culprit=comp*", [1, 2]),
    ("--culprit=server!0x5000", [4]),
    ("--culprit=main", [4]),
    ("--host=web? --incident=2", [2]),
    ("--host=web", []),
])
def test_filter_chooses(store, options, ids):
    assert [incident["id"] for incident in recordings(*options.split(), store)] == ids


def test_every_textual_format_is_filtered(store):
    chosen = "--cause=blocked", store
    text = report(*chosen)
    assert text.startswith("1 incident of 5") and "flush" in text and "compute" not in text
    assert stacks(*chosen) == {("server!main", "server!flush"): 190}
    assert [row["id"] for row in table(*chosen)] == ["2"]
    assert [event["name"] for event in slices(*chosen)] == ["set"]
    assert b"all (190 samples" in exported("svg", *chosen)


def test_filter_that_matches_nothing_says_what_there_is(store):
    as_json = perfguard("report", "--format=json", "--type=gett", store)
    assert (as_json.returncode, as_json.stdout) == (0, "")
    for said in as_json.stderr, report("--type=gett", store):
        for fact in "2025-03-01T12:00:00", "get (2), backlog (1), set (1), untyped (1)", "on-cpu (3)", "flush (1)":
            assert fact in said


@pytest.mark.parametrize("options, advice", [
    ("--since=15", "such as 15m"),
    ("--until=2025-02-30", "a date"),
    ("--since=1h --until=2h", "later than"),
    ("--cause=cpu", "on-cpu"),
    ("--type=get --recording=last", "only --since and --until"),
    ("--unredacted", "--incident"),
    ("--incident=99", "found no incident 99"),
])
def test_mistaken_filter_is_refused(store, options, advice):
    done = perfguard("report", *options.split(), store)
    assert (done.returncode, done.stdout) == (2, "") and advice in done.stderr


def test_waiter_is_shown_though_its_holder_is_filtered_out(work):
    more = {"holder": stored_holder(70, round((NOON_S + 0.05) * 1e9))}
    waiter = Stall("lock", NOON_S + 0.01, 90, cause="blocked", blocked_in="futex", offset=0x3000, tid=71, more=more)
    store = make_store(work / "a.db", [Stall(), waiter])
    assert "waiting for it, blocked on futex in lock" in report(store)
    assert "1. Blocked on futex in lock: 1 incident" in report("--cause=blocked", store)


def test_times_choose_recordings(work):
    record(work / "a.db", "--", busy(), "spin", 20)
    assert [line["recording"] for line in recordings("--since=1h", work / "a.db")] == [1]
    too_early = perfguard("report", "--until=1h", work / "a.db")
    assert too_early.returncode == 2 and "Choose among" in too_early.stderr


def test_bug_report_has_all_the_evidence_and_nothing_private(work):
    more = {"peer": "10.1.2.3:4567", "blocked_on": "/home/ada/payroll.db", "queued": [["get", 40, 90 * MS]]}
    more["counters"] = {"elapsed_s": 0.09, "counts": [["page-faults", 1, 0, 0, 1234, 1, None]]}
    store = make_store(work / "a.db", [Stall("flush", cause="blocked", blocked_in="fsync", depth=40, more=more)])
    text, whole = report("--incident=1", store), report("--incident=1", "--unredacted", store)
    for fact in "program: server, build ID " + "aa" * 20, "aa" * 20 + "  server", "> server!flush+0x2a [0x202a]":
        assert fact in text
    assert "fsync on a file" in text
    assert "100 ms blocked" in text and "1,234 page-faults" in text and "40 get in 90 ms" in text
    assert text.count("server!main+0x10 [0x1010]") == 40
    for secret in "10.1.2.3", "payroll", "/srv/acme", "web1":
        assert secret not in text and secret in whole
    assert str(work) not in text


def test_colour_is_only_for_a_terminal_that_wants_it(store):
    plain, (_, coloured) = report(store), on_terminal(store)
    assert "\x1b" not in plain and "\x1b[1;31mserver!flush\x1b[0m" in coloured
    assert re.sub(r"\x1b\[[0-9;]+m", "", coloured) == plain
    assert on_terminal(store, NO_COLOR="1") == on_terminal(store, TERM="dumb") == (0, plain)
    assert on_terminal(store, NO_COLOR="") == (0, coloured)
