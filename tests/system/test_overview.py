"""What the text report says where names are long or missing, time is divided, or there is nothing to report."""

import re

import pytest
from harness import FIXTURES, perfguard
from recordings import recordings, report
from reports import MS, Stall, make_store

LONG = "std::basic_string<char, std::char_traits<char>, std::allocator<char> >"


@pytest.mark.parametrize("name, shown", [
    ("std::vector<int>::push_back", "std::vector<int>::push_back"),
    (f"{LONG}::append", "std::basic_string<...>::append"),
    (f"{LONG}::operator<<", "std::basic_string<...>::operator<<"),
    (f"db::Ptr<{LONG} >::operator->", "db::Ptr<...>::operator->"),
    (f"db::Sort<&db::Row::operator>, {LONG} >::run", "db::Sort<...>::run"),
    (f"db::(anonymous namespace)::get[abi:cxx11]({LONG})::{{lambda()#1}}::operator()",
     "db::get(...)::{lambda()#1}::operator()"),
    ("<alloc::vec::Vec<fn(u8) -> alloc::string::String> as core::ops::Drop>::drop",
     "<alloc::vec::Vec<...> as core::ops::Drop>::drop"),
    (f"db::never_closed<{LONG}", f"db::never_closed<{LONG}"),
])
def test_a_long_name_is_brief_in_text_and_whole_for_a_bug_report(work, name, shown):
    store = make_store(work / "a.db", [Stall(name)])
    text = report(store)
    assert f"1. On CPU in {shown}: 1 incident" in text and f"> server!{shown}\n" in text
    assert f"> server!{name}+0x2a" in report("--incident=1", store)
    assert [it["culprit"] for it in recordings(f"--culprit={shown}", store)] == [f"server!{name}"]


def test_a_culprit_with_no_name_comes_with_the_way_to_name_it(work):
    assert "debug symbols" not in report(make_store(work / "named.db", [Stall()]))
    stalls = [Stall(None), Stall(None, offset=0x3000), Stall(None, file="/lib/idle.so", build="bb" * 20, cause="preempted")]
    advice = report(make_store(work / "stripped.db", stalls)).split("\n\n")[-1]
    assert advice.count("build ID") == 1 and f"/srv/acme/server, build ID {'aa' * 20}" in advice and "--debug-dir" in advice


def test_calls_beside_the_stack_are_listed_largest_first(work):
    calls = {"compute": 60, "small": 8, "large": 20, "slight": 2, "middling": 10}
    frames = [[-1, 0, 0x1000, 0x1010, "main", 0, 0]]
    frames += [[0, 0, 0x2000 + 16 * i, 0x2008 + 16 * i, name, ms * MS, ms] for i, (name, ms) in enumerate(calls.items())]
    text = report(make_store(work / "a.db", [Stall(more={"frames": frames})]))
    assert re.findall(r"also: +(\d+)% in (\w+) < main", text) == [("20", "large"), ("10", "middling"), ("8", "small")]


@pytest.mark.parametrize("wait_ms, headline", [(300, "400 ms, 300 ms of it waiting for a CPU ("), (40, "400 ms (")])
def test_a_headline_tells_of_a_long_wait_for_a_cpu(work, wait_ms, headline):
    split = {"on-cpu": (400 - wait_ms) * MS, "preempted": wait_ms * MS}
    store = make_store(work / "store", [Stall(ms=400, more={"split_ns": split})])
    for form in "text", "html":
        assert f"get took {headline}" in perfguard("report", "-f", form, store).stdout


def test_a_store_that_no_run_has_used_says_so(work):
    (work / "empty.db").touch()
    done = perfguard("report", work / "empty.db")
    assert (done.returncode, done.stdout) == (0, "No incidents.\n") and "no program has been guarded" in done.stderr
    assert perfguard("report", make_store(work / "quiet.db", [])).stderr == ""


def test_a_profile_is_sent_to_the_command_that_reads_it():
    done = perfguard("report", FIXTURES / "formats" / "profile-1.json")
    assert done.returncode == 2 and "it is JSON" in done.stderr and "perfguard show" in done.stderr
