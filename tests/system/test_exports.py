"""What `report` writes for other programs, as those read it."""

import collections
import contextlib
import gzip
import json
import re
import shutil
import sqlite3
import subprocess
from xml.etree import ElementTree

import pytest
from browser import chromium
from harness import FIXTURES, incidents, perfguard
from recordings import busy, record, recordings, report
from reports import MS, NOON_S, Stall, exported, make_store, on_terminal, pprof, pprof_top, slices, table
from shapes import STALL_MS, Subject, shape

HOSTILE = "=cmd|' /C calc'!A0;=x,\"]]></title><script>alert(1)</script>&amp;');DROP TABLE runs;--%n"
HOSTILE += "\x1b[2J\r\n\u202e\udcffend"
AS_TEXT = HOSTILE.split("\x1b")[0] + r"\x1b[2J\x0d\x0a\xe2\x80\xae\xffend"


@pytest.fixture
def store(work):
    return shutil.copy(FIXTURES / "recording" / "version-1.store", work / "a.db")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    store = tmp_path_factory.mktemp("exports") / "recorded.db"
    record(store, "--", busy(), "spin", 100)
    record(store, "-e", "page-faults", "-c", 1, "--", busy(), "spin", 1)
    return store


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """The store of a real program whose file, type and culprit all have such names."""
    folder = tmp_path_factory.mktemp("hostile")
    program = folder / "=1+1<b>\x1b\udcff"
    renames = "--redefine-sym", f"burn_cpu={HOSTILE}"
    plain = shape("single_loop.c", "-Wl,--no-export-dynamic")
    subprocess.run(["objcopy", *renames, plain, program], check=True)
    server = Subject(folder, program).learn()
    profile = json.loads(server.profile.read_text())
    for kind in profile["types"]:
        kind["name"] = "@SUM(1)\"<i>" + kind["name"]
    server.profile.write_text(json.dumps(profile))
    with server.guarded() as client:
        client.ask_ordinary()
        client.ask("sum", -STALL_MS)
    return server.store


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


def saved(work, form, *arguments):
    path = work / f"report.{form}"
    path.write_bytes(exported(form, *arguments))
    return path


def test_pprof_finds_the_totals_of_incidents(store, work):
    profile = saved(work, "pprof", store)
    assert gzip.decompress(profile.read_bytes())
    samples, wall_ns = collections.Counter(), collections.Counter()
    for node in (node for incident in incidents(store) for node in incident["call_tree"]):
        samples[node["frame"]] += node["samples"]
        wall_ns[node["frame"]] += round(node["total_ms"] * MS)
    assert pprof_top(profile, "samples")[0] == +samples
    own_ns, cumulative_ns = pprof_top(profile, "wall")
    assert own_ns.total() == sum(round(incident["elapsed_ms"] * MS) for incident in incidents(store))
    assert cumulative_ns == wall_ns + collections.Counter({"[no stack]": own_ns["[no stack]"]})
    assert pprof_top(profile, "samples", "-tagfocus=cause=blocked")[0] == {"libc.so.6!clock_nanosleep": 158}


def test_pprof_and_csv_find_the_totals_of_recordings(recorded, work):
    profile, rows = saved(work, "pprof", "--recording=all", recorded), table("--recording=all", recorded)
    lines = recordings("--recording=all", recorded)
    assert pprof_top(profile, "samples")[0].total() == sum(line["samples"] for line in lines) > 0
    for line in lines:
        own, cumulative = pprof_top(profile, line["event"])
        assert own == {f["frame"]: f["self_weight"] for f in line["functions"] if f["self_weight"]}
        assert cumulative == {f["frame"]: f["total_weight"] for f in line["functions"]}
        assert [{key: row[key] for key in line["functions"][0]} for row in rows if row["event"] == line["event"]] == [
            {key: str(value) for key, value in function.items()} for function in line["functions"]
        ]


def test_recording_has_no_trace(recorded):
    done = perfguard("report", "--format=trace", recorded)
    assert (done.returncode, done.stdout) == (2, "") and "--format=pprof" in done.stderr


def test_pprof_is_filtered(work):
    stalls = [Stall("compute"), Stall("flush", NOON_S + 60, 200, "set", "blocked", "fsync", offset=0x3000)]
    profile = saved(work, "pprof", "--cause=blocked", make_store(work / "a.db", stalls))
    assert pprof_top(profile, "samples")[0] == {"server!flush": 190}


def test_pprof_is_not_written_to_a_terminal(store):
    status, shown = on_terminal("--format=pprof", store)
    assert status == 2 and shown.startswith("perfguard: --format=pprof is binary")


def test_csv_says_what_json_says(store):
    for row, incident in zip(table(store), incidents(store), strict=True):
        assert (row.pop("backlog"), row.pop("stack")) == ("false", " < ".join(incident["stack"]))
        assert not any(row.pop(key) or incident[key] for key in ("holder", "children", "files", "hints"))
        assert not row.pop("holder_request")
        for key, cell in row.items():
            assert (json.loads(cell or "null") if not isinstance(incident[key], str) else cell) == incident[key], key


@pytest.mark.parametrize("name, cell", [
    ("=1", "'=1"), ("+1", "'+1"), ("-1", "'-1"), ("@A", "'@A"), (" =1", "' =1"),
    ("a;=1", "a;'=1"), ('a,"b"-c', 'a,"b"-c'), ("\t=1", r"\x09=1"),
])
def test_csv_holds_no_formula(work, name, cell):
    (row,) = table(make_store(work / "a.db", [Stall(type=name, more={"thread": name})], host=name))
    assert row["type"] == row["thread"] == row["host"] == cell


def test_no_incidents_still_make_a_whole_file(work):
    store = make_store(work / "a.db", [])
    assert exported("csv", store).startswith(b"id,store,") and table(store) == slices(store) == []
    assert "wall/nanoseconds" in pprof(saved(work, "pprof", store), "-raw")
    ElementTree.fromstring(exported("svg", store))


IMPORT_TRACE = """
const {TraceModel} = await import("./models/trace/trace.js");
const model = TraceModel.Model.createWithAllHandlers();
await model.parse(JSON.parse(arguments[0]).traceEvents);
const parsed = model.parsedTrace(), {Meta, Renderer} = parsed.data ?? parsed;
const tree = node => [node.entry.name, node.entry.dur / 1000, node.children.map(tree)];
return [...Renderer.processes].flatMap(([pid, process]) => [...process.threads.values()].map(
    thread => [Meta.processNames.get(pid).args.name, [...thread.tree?.roots ?? []].map(tree)]));
"""


def viewed(browser, *arguments):
    """Each track's process and slices, as the performance panel of Chromium's DevTools has them."""
    browser.driver.get("devtools://devtools/bundled/trace_app.html")
    tracks = browser.driver.execute_script(IMPORT_TRACE, exported("trace", *arguments).decode())
    return sorted(track for track in tracks if track[1])


def test_trace_viewer_keeps_hosts_and_overlapping_incidents_apart(browser, work):
    one = make_store(work / "a.db", [Stall(), Stall(at_s=NOON_S + 0.05, type="set"), Stall(at_s=NOON_S + 1)], "web1")
    other = make_store(work / "b.db", [Stall()], "web2")
    tree = [["server!main", 90, [["server!compute", 90, []]]]]
    assert viewed(browser, one, other) == [
        ["server on web1", [["get", 100, tree]] * 2],
        ["server on web1", [["set", 100, tree]]],
        ["server on web2", [["get", 100, tree]]],
    ]
    assert [event["ts"] - NOON_S * 10**6 for event in slices(one)] == [0, 50_000, 1_000_000]


def test_hostile_names_stay_text(hostile, browser, work):
    frame = r"=1+1<b>\x1b\xff!" + AS_TEXT
    incident = next(incident for incident in incidents(hostile) if incident["culprit"] == frame)
    assert incident["type"].startswith('@SUM(1)"<i>')
    with contextlib.closing(sqlite3.connect(hostile)) as store:
        assert (frame,) in store.execute("SELECT culprit FROM incidents, runs").fetchall()
        limits = dict(store.execute("SELECT type, threshold_ns FROM thresholds"))
        assert limits[incident["type"]] == pytest.approx(incident["threshold_ms"] * MS, rel=0.01)

    row = next(row for row in table(hostile) if row["id"] == str(incident["id"]))
    assert row["culprit"] == "'" + frame.replace(";=", ";'=").replace(";--", ";'--")
    assert not [cell for cell in row.values() if re.search(r"(^|;)[=+@-]", cell)]
    assert frame in pprof_top(saved(work, "pprof", hostile), "samples")[1]
    assert json.dumps(frame) in json.dumps(viewed(browser, hostile))

    browser.open(saved(work, "svg", hostile).as_uri())
    script = "return [...document.querySelectorAll('*')].map(element => [element.localName, element.textContent])"
    elements = browser.driver.execute_script(script)
    assert {name for name, _ in elements} == {"svg", "style", "rect", "text", "g", "title"}
    assert any(name == "title" and text.startswith(frame + " (") for name, text in elements)

    for options in [], [f"--incident={incident['id']}"], ["--type=none"]:
        status, shown = on_terminal(*options, hostile, NO_COLOR="1")
        assert status == 0 and AS_TEXT in shown and shown.replace("\n", "").isprintable()
    assert report(f"--culprit={frame}", hostile).startswith("1 incident")
