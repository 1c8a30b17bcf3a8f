"""Every release opens a kept file of each format version whole, and refuses a newer one."""

import gzip
import json
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import BUILD, FIXTURES, compiled, incidents, perfguard, wait_for_incident
from recordings import busy, recordings, report, stacks
from reports import query
from shapes import STALL_MS, Subject, shape

pytestmark = pytest.mark.quick

KEPT = FIXTURES / "formats"
# The .jsonl and .folded beside it are what the release that wrote it printed.
PRINTED_STORE = FIXTURES / "recording" / "version-1.store"
STORES = [PRINTED_STORE, *sorted(KEPT.glob("store-*"))]
PLANTED = ("--simulate", "--sim-skid=100-300", "--sim-fault-extra=3", "--sim-noise=stores=500", "--sim-dead=returns")
SERVING = ["answer", "serve_request", "on_request", "loop_turn", "loop_run", "main", "__libc_start_call_main",
           "__libc_start_main", "_start"]


@pytest.fixture(autouse=True)
def far_from_the_programs(work, monkeypatch):
    assert not Path("/opt/example").exists()
    monkeypatch.chdir(work)
    monkeypatch.setenv("XDG_CACHE_HOME", str(work))
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)


def copy_of(kept):
    return Path(shutil.copyfile(KEPT / kept, Path(kept).name)).absolute()


def succeed(*arguments, status=0):
    done = perfguard(*arguments)
    assert done.returncode == status, done.stderr
    return done


def lines(*arguments, status=0):
    return [json.loads(line) for line in succeed(*arguments, "--format=json", status=status).stdout.splitlines()]


def picked(line, keys):
    return [line[key] for key in keys.split()]


def names(stack):
    return [frame.partition("!")[2] for frame in stack]


def units(store):
    return {line["type"]: line["new"]["units"] for line in lines("diff", store, store)}


def version_of(path):
    content = path.read_bytes()
    if content.startswith(b"SQLite"):
        return query(shutil.copyfile(path, "asked.db"), "PRAGMA user_version")[0][0]
    content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    return int(re.search(rb'(?:"version": ?|-trace )(\d+)', content)[1])


def make_newer(path):
    """Returns the version that it now claims: the first of which none is kept."""
    newer = 1 + max(map(version_of, KEPT.glob(path.name.split("-")[0] + "-*")))
    if path.suffix == ".sqlite":
        query(path, f"PRAGMA user_version = {newer}")
    else:
        path.write_text(re.sub(r'("version": ?|-trace )\d+', rf"\g<1>{newer}", path.read_text(), count=1))
    return newer


@pytest.fixture(scope="module")
def own_audit(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    done = perfguard("audit", *PLANTED, "-e", "returns", env=os.environ | {"XDG_CACHE_HOME": str(cache)})
    assert done.returncode == 0, done.stderr
    (saved,) = (cache / "perfguard").glob("audit-*")
    return saved


def adopt(kept, own_audit):
    """An audit holds for one machine, so this one's takes the place of that in the file."""
    audit, here = json.loads(kept.read_text()), json.loads(own_audit.read_text())["machine"]
    audit["machine"] |= {key: here[key] for key in ("cpu", "microcode", "kernel")}
    Path("perfguard").mkdir()
    Path("perfguard", own_audit.name).write_text(json.dumps(audit))


def audited_counts():
    events = "instructions,stores,returns,branches"
    done = succeed("stat", *PLANTED, "-e", events, "--format=json", "-o", "counts", "--", "true")
    return json.loads(Path("counts").read_text())["events"], done.stderr


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    return Subject(tmp_path_factory.mktemp("learned"), shape("single_loop.c")).learn()


@pytest.mark.parametrize("name, medians", [("profile-1.json", ["15", "15"]), ("profile-1-full.json", ["7.5", "7.8"])])
def test_profile_1_opens_whole(name, medians):
    assert json.loads(succeed("show", "--format=json", KEPT / name).stdout) == json.loads((KEPT / name).read_text())
    text = succeed("show", KEPT / name).stdout
    rows = re.findall(r"(handle_\w+) +80 +([\d.]+) us .* 10 ms  floor", text)
    assert rows == list(zip(["handle_sum", "handle_square"], medians))
    assert "loop_turn calls on_request, on_connection" in text
    compared = perfguard("diff", KEPT / name, KEPT / name)
    assert compared.returncode == (0 if "full" in name else 2) and compared.stdout.count("handle_") == 2


@pytest.mark.parametrize("profile, store", [("profile-1.json", "store-1.sqlite"), ("profile-1-full.json", "store-2.sqlite")])
def test_profile_1_is_refined_by_its_store(profile, store):
    before = json.loads((KEPT / profile).read_text())
    succeed("refine", "-p", KEPT / profile, "-o", "new.json", copy_of(store))
    after = json.loads(Path("new.json").read_text())
    assert [type["name"] for type in after["types"]] == ["handle_sum", "handle_square"]
    assert [type["samples"] for type in after["types"]] == [40, 40]
    assert after["guards"] == before["guards"]


def test_store_1_opens_whole():
    store = copy_of("store-1.sqlite")
    summing, napping = incidents(store)
    assert picked(summing, "type elapsed_ms cause culprit") == ["handle_sum", 299.68242, "on-cpu", "server!burn_cpu"]
    assert picked(napping, "type elapsed_ms cause culprit") == [None, 300.16856, "blocked", "server!take_nap"]
    assert names(summing["stack"]) == ["burn_cpu", "handle_sum", *SERVING]
    assert names(napping["stack"]) == ["clock_nanosleep", "nanosleep", "take_nap", *SERVING]
    assert units(store) == {"handle_square": 40, "handle_sum": 41}


def test_store_1_gives_all_that_its_own_release_printed():
    store = copy_of(PRINTED_STORE)
    printed = [json.loads(line) for line in PRINTED_STORE.with_suffix(".jsonl").read_text().splitlines()]
    found = incidents(store)
    # Source lines are not in the store, but in whatever debug files the reader has.
    keys = printed[0].keys() - {"source"}
    assert len(found) == 2
    assert [{key: it[key] for key in keys} for it in found] == [{key: it[key] for key in keys} for it in printed]
    assert report("--format=folded", store) == PRINTED_STORE.with_suffix(".folded").read_text()
    assert report(store).startswith("2 incidents in 81 units.")


def test_store_2_has_its_incidents_latencies_and_thresholds():
    store = copy_of("store-2.sqlite")
    summing, napping = incidents(store)
    assert picked(summing, "id host program program_id") == [
        1, "example", "/opt/example/server", "c4a80893a51a0bcad247efd651fae303be0b2052"]
    assert picked(summing, "time pid tid thread peer") == [
        "2026-12-25T18:45:05.716111Z", 29343, 29343, "server", "127.0.0.1:37152"]
    assert picked(summing, "type new_path finished cause culprit") == ["handle_sum", True, True, "on-cpu", "server!burn_cpu"]
    assert picked(summing, "elapsed_ms threshold_ms usual_ms first_stack_ms") == [299.693346, 10, 0.007516, 1.031426]
    assert picked(summing, "running_ms blocked_ms paging_ms cpu_wait_ms stopped_ms") == [251.027414, 0, 0, 48.665932, 0]
    assert picked(summing["counters"]["events"]["context-switches"], "count source state trust") == [
        303, "software", "counted", "unaudited"]
    assert picked(napping, "id type usual_ms cause blocked_ms culprit") == [
        2, None, None, "blocked", 289.548341, "server!take_nap"]
    assert picked(napping, "blocked_in wait_channel") == ["clock_nanosleep", "hrtimer_nanosleep"]
    assert napping["kernel_stack"][:2] == ["hrtimer_nanosleep", "__se_sys_clock_nanosleep"]
    assert {tuple(names(reversed(stack))): count for stack, count in stacks(store).items()} == {
        ("burn_cpu", "handle_sum", *SERVING): 145, ("clock_nanosleep", "nanosleep", "take_nap", *SERVING): 158}
    assert units(store) == {"handle_square": 40, "handle_sum": 41}
    # This type had no incident to tell its threshold.
    assert '"name":"handle_square","is_backlog":false,"threshold":10.0' in report("--format=html", store)


def test_store_2_has_its_recording():
    store = copy_of("store-2.sqlite")
    (recording,) = recordings("--recording=all", store)
    assert picked(recording, "recording time command elapsed_ms finished") == [
        1, "2026-12-25T18:45:06.333365Z", "./busy", 45.363751, True]
    assert picked(recording, "event source skid frequency_hz covers_kernel") == ["cpu-clock", "software", "timer", 999, True]
    assert picked(recording, "samples weight lost cut_stacks") == [29, 29029029, 0, 0]
    assert [picked(function, "frame self_samples total_weight") for function in recording["functions"][:3]] == [
        ["busy!heavy", 19, 19019019], ["busy!light", 10, 10010010], ["busy!both", 0, 29029029]]
    assert {tuple(names(stack[-4:])): count for stack, count in stacks("--recording=1", store).items()} == {
        ("main", "repeat", "both", "heavy"): 19, ("main", "repeat", "both", "light"): 10}
    assert re.search(r"100.00% +19 +145c ", report("--annotate", "heavy", store))


def test_store_2_has_its_anomaly():
    (anomaly,) = recordings("--anomalies", copy_of("store-2.sqlite"))
    assert picked(anomaly, "id time program tid source") == [1, "2026-12-25T18:45:07.916894Z", "moods", 29628, "simulated"]
    assert picked(anomaly, "windows elapsed_ms score culprit") == [
        20, 238.030061, 599203.8630025, "moods!many_indirect_calls"]
    assert [picked(move, "event value usual") for move in anomaly["moved"]] == [
        ["indirect-calls", 249960, 0], ["stores", 499965, 545446]]


def test_model_1_finds_the_odd_stretch_in_samples_1():
    windows = lines("detect", "score", "-m", KEPT / "model-1.json", KEPT / "samples-1.csv", status=1)
    # Threads of 44 and 45 samples, in windows of 4. The second makes indirect calls in its samples 15 to 31.
    assert len(windows) == 41 + 42
    odd = [window for window in windows if window["anomalous"]]
    assert [picked(window, "tid sample") for window in odd] == [[29545, sample] for sample in range(15, 35)]
    assert picked(odd[0], "time_s source") == [0.212114, "simulated"]
    assert picked(odd[0]["moved"][0], "event value usual") == ["indirect-calls", 83104, 0]
    assert [windows[0]["score"], odd[0]["score"]] == pytest.approx([-0.000431925, 117472.52], rel=1e-4)


def test_model_1_says_how_to_watch():
    done = succeed("detect", "watch", "-m", KEPT / "model-1.json", "-o", "new.db", "--", "true")
    assert "stores,indirect-calls,returns,return-misses each 3,000,000 instructions (simulated)" in done.stderr


def test_audit_1_marks_counts(own_audit):
    adopt(KEPT / "audit-1.json", own_audit)
    events, _ = audited_counts()
    assert {name: event["trust"] for name, event in events.items()} == {
        "instructions": "biased", "stores": "noisy", "returns": "dead", "branches": "exact"}
    assert events["stores"]["noise"] == pytest.approx(3.64 * 229.016, rel=1e-3)
    assert '"skid":203.0,"most_skid":300.0' in report("--format=html", KEPT / "audit-1.json")


@pytest.mark.parametrize("kept", STORES, ids=lambda path: path.name)
def test_reading_leaves_a_store_as_it_is(kept):
    store = copy_of(kept)
    for form in "text", "html", "json", "csv", "trace", "folded", "svg":
        assert "burn_cpu" in report(f"--format={form}", store)
    assert store.read_bytes() == kept.read_bytes()


@pytest.mark.parametrize("kept", STORES, ids=lambda path: path.name)
def test_every_writer_adds_to_a_store_and_loses_nothing(kept, learned):
    def contents():
        return incidents(store), perfguard("report", "--format=json", "--recording=1", store).stdout

    store = learned.store = copy_of(kept)
    old_incidents, old_recording = contents()
    with learned.guarded() as client:
        client.ask("nap", STALL_MS + 100)
    assert wait_for_incident(store, "take_nap")["id"] > len(old_incidents)
    succeed("record", "--simulate", "-o", store, "--", busy(), "spin", 1)
    old_anomalies = recordings("--anomalies", store)
    succeed("detect", "watch", "-m", KEPT / "model-1.json", "-o", store, "--", compiled("detect/moods.c"), "calls", status=7)

    new_incidents, first_recording = contents()
    assert new_incidents[: len(old_incidents)] == old_incidents
    assert first_recording == old_recording or not old_recording
    assert recordings("--recording=last", store)[0]["source"] == "simulated"
    anomalies = recordings("--anomalies", store)
    assert len(anomalies) > len(old_anomalies) and anomalies[: len(old_anomalies)] == old_anomalies
    assert query(store, "PRAGMA integrity_check") == [("ok",)]


def test_trace_1_is_learned_from():
    Path("trace").write_text((KEPT / "trace-1.txt").read_text().replace("/opt/example", str(BUILD / "tests")))
    succeed("learn", "-o", "profile", "--replay", "trace")
    (profile,) = lines("show", "profile")
    assert (profile["launcher"], profile["loops"][0]["markers"][0]["caller"]) == ("server", "poller")
    assert [picked(kind, "name samples") for kind in profile["types"]] == [["get", 12], ["set", 6]]


FILE = object()


@pytest.mark.parametrize("kept, status, command", [
    ("profile-1.json", 2, ["show", FILE]),
    ("profile-1.json", 2, ["report", "--format=html", FILE]),
    ("profile-1.json", 125, ["run", "-p", FILE, "--", "true"]),
    ("trace-1.txt", 2, ["learn", "-o", "profile", "--replay", FILE]),
    ("store-2.sqlite", 2, ["report", FILE]),
    ("store-2.sqlite", 2, ["diff", FILE, FILE]),
    ("store-2.sqlite", 125, ["run", "-o", FILE, "--", "true"]),
    ("store-2.sqlite", 125, ["record", "--simulate", "-o", FILE, "--", "true"]),
    ("samples-1.csv", 2, ["detect", "train", "-o", "model", FILE]),
    ("model-1.json", 2, ["detect", "score", "-m", FILE, KEPT / "samples-1.csv"]),
    ("audit-1.json", 2, ["report", "--format=html", FILE]),
])
def test_a_newer_version_is_refused_and_left_as_it_is(kept, status, command):
    path = copy_of(kept)
    version, before = make_newer(path), path.read_bytes()
    done = succeed(*(path if word is FILE else word for word in command), status=status)
    assert f"version {version}" in done.stderr and "upgrade" in done.stderr.lower()
    assert (done.stdout, path.read_bytes()) == ("", before)


def test_a_newer_audit_is_passed_over_with_a_notice(own_audit):
    path = copy_of("audit-1.json")
    version = make_newer(path)
    adopt(path, own_audit)
    events, said = audited_counts()
    assert {event["trust"] for event in events.values()} == {"unaudited"}
    assert f"version {version}" in said


def test_a_file_is_kept_of_every_version_up_to_the_one_that_is_written(work, learned, own_audit):
    succeed("record", "--simulate", "-o", "store", "--", "true")
    succeed("detect", "collect", "--simulate", "-o", "samples", "--", "true")
    succeed("detect", "train", "-o", "model", KEPT / "samples-1.csv")
    succeed("learn", "-o", "profile", "--save-trace", "trace", "--", "true", status=2)
    written = {kind: work / kind for kind in ("store", "samples", "model", "trace")}
    for kind, path in (written | {"profile": learned.profile, "audit": own_audit}).items():
        kept = {version_of(file) for file in KEPT.glob(f"{kind}-*")}
        assert kept == set(range(1, version_of(path) + 1)), f"keep a {kind}, as docs/formats.md says"
