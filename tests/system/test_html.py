"""The report as a page, in a real Chromium, by mouse and by keyboard."""

import json
import re
import shlex
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from browser import chromium
from harness import FIXTURES, incidents, perfguard
from recordings import busy, record, recordings
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from reports import stored_holder
from shapes import STALL_MS, Subject, shape
from test_detect import rows, table
from test_merging import MATCHES, fleet

MS = 10**6
START_NS = 1_700_000_000 * 10**9  # 2023-11-14 22:13:20 UTC
HOSTILE = "=</script><!--<script><img src=x onerror=alert(1)>\"'&amp;\x1b[2J\u202e\udcffend"
AS_TEXT = "=</script><!--<script><img src=x onerror=alert(1)>\"'&amp;\\x1b[2J"


@pytest.fixture(scope="module")
def browser():
    with chromium() as session:
        yield session


@pytest.fixture
def show(browser, work, monkeypatch):
    """Opens the page that a command prints. Nothing that a test does there may cause an error."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(work / "cache"))

    def page_of(*arguments, command="report", input="", status=0, fragment="", **screen):
        done = perfguard(command, "--format=html", *arguments, input=input)
        assert done.returncode == status, done.stderr
        (work / "page.html").write_text(done.stdout)
        browser.open((work / "page.html").as_uri() + fragment, **screen)
        return browser

    yield page_of
    assert browser.complaints() == []


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    subject = Subject(tmp_path_factory.mktemp("html"), shape("single_loop.c")).learn()
    with subject.guarded() as client:
        client.ask_ordinary()
        client.ask("sum", -2 * STALL_MS)
        client.ask("nap", STALL_MS)
    return subject


def incident(ms, second=0, frames=None, culprit=1, cause="on-cpu", type="get", blocked_in=None, **evidence):
    """A frame is (parent, name, milliseconds of its own). By default, `scan` has 60% of the time and `sort` 40%."""
    frames = frames or [(-1, "main", 0), (0, "scan", ms * 0.5), (0, "sort", ms * 0.4), (1, "compare", ms * 0.1)]
    evidence = {
        "leaf": culprit, "culprit": culprit, "split_ns": {cause: ms * MS}, "modules": [["/bin/shop", ""]],
        "frames": [[parent, 0, int.from_bytes((name or "?").encode()[:6], "big"), 0, name, int(own * MS), 1]
                   for parent, name, own in frames],
    } | evidence
    return START_NS + second * 10**9, type, ms * MS, cause, blocked_in, json.dumps(evidence, separators=",:")


@pytest.fixture
def store(server, work):
    """Makes a store that holds just these incidents."""

    def holding(*contents, host="web1"):
        path = shutil.copy(server.store, work / f"{host}.db")
        with closing(sqlite3.connect(path)) as db, db:
            db.executescript("DELETE FROM incidents; DELETE FROM latencies; DELETE FROM sqlite_sequence")
            db.execute("UPDATE runs SET host = ?", [host])
            db.executemany(
                "INSERT INTO incidents (run, pid, tid, threshold_ns, finished, time_ns, type, elapsed_ns, cause, blocked_in,"
                f" evidence) VALUES (1, 7, 7, {10 * MS}, 1, ?, ?, ?, ?, ?, ?)", contents)
        return path

    return holding


def under(caller, name=None):
    return {"frames": [(-1, caller, 0), (0, name, 1)]}


def test_page_opens_on_the_culprits_of_a_real_run(show, server):
    page = show(server.store, server.profile)
    headings = re.findall(r"^\d+\. (.*): \d+ incident", perfguard("report", server.store).stdout, re.MULTILINE)
    assert page.texts(".culprits h3")[:2] == headings[:2]
    assert "Blocked on clock_nanosleep in take_nap" in headings
    assert page.text("h1").startswith(f"{len(incidents(server.store))} incidents cost ")
    limits = dict(zip(page.texts(".part:first-child figcaption code"), page.texts(".part:first-child .limit")))
    assert limits["handle_sum"].startswith("limit ") and limits["handle_square"].startswith("limit ")
    assert page.all(".columns .over") and page.all(".columns .threshold")
    assert {"handle_sum", "handle_square"} <= set(page.texts(".tree strong"))
    page.click(".culprit-card", "take_nap")
    assert page.text(".frame.culprit") == "take_nap"
    assert "ms blocked" in page.text("dialog .legend")
    page.click("dialog button", "Close")
    assert not page.all("dialog[open]") and "#" not in page.driver.current_url


def problems_in_text(*stores):
    """Each one's heading, count and total time."""
    text = perfguard("report", *stores).stdout.replace(" us ", " µs ")
    return re.findall(r"^\d+\. (.*): (\d+) incidents?, (.*) in all$", text, re.MULTILINE)


def problems_on(page):
    counts = [re.search(r"(\d+) incidents?$", cost.strip())[1] for cost in page.texts(".culprits .cost")]
    return list(zip(page.texts(".culprits h3"), counts, page.texts(".culprits .cost strong")))


def test_page_and_text_keep_two_functions_of_one_name_apart(show, work):
    program = shape("single_loop.c", "-Wl,--no-export-dynamic")
    subprocess.run(["objcopy", "--redefine-sym=multiply=add_up", program, work / "namesakes"], check=True)
    subject = Subject(work, work / "namesakes").learn()
    with subject.guarded() as client:
        for kind in "sum", "square", "sum":
            client.ask(kind, 10**9)
    problems = problems_in_text(subject.store)
    assert sorted(count for heading, count, _ in problems if heading == "On CPU in add_up") == ["1", "2"]
    assert problems_on(show(subject.store)) == problems


@pytest.mark.parametrize("case", MATCHES)
def test_page_and_text_join_the_same_culprits_across_hosts(show, work, case):
    stalls, groups = MATCHES[case]
    stores = fleet(work, *([stall] for stall in stalls))
    problems = problems_on(show(*stores))
    assert sorted(int(count) for _, count, _ in problems) == sorted(map(len, groups))
    assert problems == problems_in_text(*stores)


def test_culprits_are_added_up_and_the_machines_come_last(show, store):
    page = show(store(
        incident(100), incident(300, 1), incident(900, 2, cause="preempted"), incident(350, 3, **under("load")),
        incident(250, 4, **under("save")),
        incident(290, 1, cause="blocked", blocked_in="futex", holder=stored_holder(7, START_NS + 1295 * MS))))
    assert page.texts(".culprits h3") == [
        "On CPU in scan", "On CPU in shop!0x3f, under load", "On CPU in shop!0x3f, under save", "Waiting for a CPU"]
    assert page.texts(".cost strong") == ["400 ms", "350 ms", "250 ms", "900 ms"]
    assert "At worst, get took 300 ms (limit 10 ms)." in page.text(".culprit-card")
    assert "1 other unit waited for it" in page.text(".culprit-card")
    page.click(".incidents tr:has(.blocked) a")
    page.click("dialog a", "incident 2")
    assert page.text("dialog .lead").startswith("get took 300 ms")


def test_flame_graph_zooms_and_searches_by_mouse(show, store):
    page = show(store(incident(1000)), fragment="#incident-1")

    def widths():
        whole = page.all(".frames")[0].rect["width"]
        return {frame.text: round(frame.rect["width"] / whole, 2) for frame in page.all(".frame")}

    assert widths() == {"all": 1, "main": 1, "scan": 0.6, "sort": 0.4, "compare": 0.1}
    page.click(".frame", "scan")
    assert widths() == {"all": 1, "main": 1, "scan": 1, "compare": 0.17}
    page.click(".flame button", "Reset zoom")
    page.all(".flame input")[0].send_keys("C")
    assert (page.texts(".match"), page.text(".flame output")) == (["scan", "compare"], "60% matches")


def test_keyboard_alone_reaches_everything(show, store):
    page = show(store(incident(1000)))
    assert page.press(Keys.TAB).text == "Dark theme"
    assert page.press(Keys.TAB, Keys.ENTER).text == "Close"
    assert page.press(Keys.TAB, "sort", Keys.ENTER).text == "sort"
    assert page.press(Keys.ARROW_LEFT, Keys.ARROW_DOWN).text == "compare"
    assert page.press(Keys.ARROW_UP, Keys.ENTER).text == "scan" and "sort" not in page.texts(".frame")
    assert page.press(Keys.ESCAPE).text == "scan" and "sort" in page.texts(".frame")
    page.press(Keys.ESCAPE)
    assert not page.all("dialog[open]")


def test_timeline_zooms_filters_and_opens_a_dot(show, store):
    page = show(store(incident(20, 0), incident(100, 50, type="put"), incident(30, 100)), height=1200)
    (area,) = page.all(".u-over")
    ActionChains(page.driver).move_to_element(area).click().perform()  # 100 ms is midway from 10 ms to 1 s.
    page.settle()
    assert page.text("dialog .lead").startswith("put took 100 ms")
    page.driver.back()
    page.settle()
    assert not page.all("dialog[open]")
    ActionChains(page.driver).move_to_element(area).move_by_offset(-50, 0).click_and_hold().move_by_offset(100, 0) \
        .release().perform()
    page.settle()
    assert page.texts(".incidents code") == ["put"]
    page.click("button", "Whole time")
    page.click("button", "Zoom in")
    assert page.texts(".incidents a") == ["2023-11-14 22:14:10"]
    page.click("button", "Later")
    assert page.texts(".incidents a")[-1] == "2023-11-14 22:15:00"
    page.click("button", "Whole time")
    Select(page.all("[aria-label='All types']")[0]).select_by_visible_text("get")
    assert page.texts(".incidents td.number") == ["30 ms", "20 ms"]


def test_backlog_and_counters_are_shown(show, store):
    counts = [[event, 0, 0, 0, value, 1.0, None] for event, value in [("cycles", 1e9), ("instructions", 2e8)]]
    path = store(incident(500, type=None, queued=[["put", 40, 450 * MS]], counters={"elapsed_s": 0.4, "counts": counts}))
    page = show(path, fragment="#incident-1")
    assert page.text("dialog .lead").startswith("A backlog took 500 ms (40 put in 450 ms")
    assert page.texts("dialog td")[:3] == ["put", "40", "450 ms"]
    assert "200,000,000" in page.texts("dialog td")
    assert incidents(path)[0]["counters"]["verdict"] in page.texts("dialog .badge")
    assert page.text(".incidents code") == "(backlog)"


def test_several_stores_show_which_hosts_have_which_culprit(show, store):
    rebuilt = store(incident(200, **under("main", "scan.isra.0")), incident(50, 1, **under("main", "log")), host="web2")
    page = show(store(incident(100), host="web1"), rebuilt)
    scan, log = page.texts(".culprit-card")
    assert "On 2 of 2 hosts" in scan and "On 1 of 2 hosts: web2 (1)" in log
    page.click(".culprit-card")
    assert "web2" in page.texts("dialog dd") and "200 ms" in page.text("dialog .lead")


@pytest.mark.parametrize("option, times", [
    ("--culprit=lo*", ["50 ms"]), ("--type=put", ["200 ms"]), ("--until=2023-11-14T22:13:21Z", ["200 ms", "100 ms"])])
def test_filters_choose_the_incidents(show, store, option, times):
    page = show(option, store(incident(100), incident(200, 1, type="put"), incident(50, 9, **under("main", "log"))))
    assert page.texts(".incidents td.number") == times and "filtered out" in page.text("header")


def test_unreadable_store_among_several_is_owned_up_to(show, store, work):
    page = show(store(incident(100)), work / "missing.db", status=2)
    assert page.text("h1") == "1 incident cost 100 ms" and "1 file could not be read" in page.text("header")


def test_large_store_keeps_its_sums_and_says_what_it_left_out(show, store):
    page = show(store(*(incident(20 + i % 7, i) for i in range(3000)), incident(11, 5, **under("main", "rare")),
                      host="it's $HOME"))
    assert page.text("h1") == "3,001 incidents cost 69 s"
    assert "stacks and counters of 1,000 of 3,001 incidents" in page.text("main")
    page.click(".culprit-card", "rare")
    assert page.text(".frame.culprit") == "rare"
    page.open(page.driver.current_url.split("#")[0] + "#incident-8")
    command = shlex.split(page.text("dialog .notice code"))
    assert command[:4] == ["perfguard", "report", "--incident", "8"] and command[4].endswith("/it's $HOME.db")


def test_empty_and_damaged_stores_still_make_a_page(show, store):
    assert show(store()).text("h1") == "No incidents"
    page = show(store((*incident(100)[:-1], '{"culprit":1,"frames":[[1,0,1,1,null],[1,0,"')), fragment="#incident-1")
    assert "its evidence in the store is damaged" in page.text("dialog")


def test_names_from_a_binary_stay_text(show, work):
    renames = [f"--redefine-sym={name}={HOSTILE}{name}" for name in ("burn_cpu", "handle_sum")]
    subprocess.run(["objcopy", *renames, shape("single_loop.c", "-Wl,--no-export-dynamic"), work / "<b>"], check=True)
    subject = Subject(work, work / "<b>").learn()
    with subject.guarded() as client:
        client.ask("sum", -STALL_MS)
    page = show(subject.store, subject.profile)
    page.click(".incidents a")
    for place in [".incidents code", ".tree strong", "figcaption code", ".frame", "dialog td code"]:
        assert any(AS_TEXT in text and "\\xffend" in text for text in page.texts(place)), place
    assert not page.all("img, b") and len(page.all("script")) == 3
    assert not re.search("[\x1b\u202e\ufffd]", page.text("body"))


def test_policy_forbids_all_network_use(show, store):
    page = show(store(incident(100)))
    assert page.driver.execute_script("return performance.getEntriesByType('resource')") == []
    breached = page.driver.execute_async_script("""
        const breached = [];
        document.onsecuritypolicyviolation = event => breached.push(event.effectiveDirective) == 3 && arguments[0](breached);
        fetch("data:,").catch(() => {});
        new Image().src = "data:,";
        try { document.body.innerHTML = "<b>"; } catch {}""")
    assert sorted(breached) == ["connect-src", "img-src", "require-trusted-types-for"]
    page.settle()
    assert page.complaints()


def is_dark(page):
    return int(re.search(r"\d+", page.all("body")[0].value_of_css_property("background-color"))[0]) < 128


def overflows(page, selector="html"):
    return page.driver.execute_script("return arguments[0].scrollWidth > arguments[0].clientWidth", page.all(selector)[0])


def test_theme_follows_the_system_and_the_page_fits_a_phone(show, server, store):
    page = show(store(incident(100, type="x" * 300, **under("main", "y" * 300))), server.profile, width=360, theme="dark")
    assert is_dark(page) and not overflows(page)
    page.click("nav button", "Light theme")
    page.click(".culprit-card")
    assert not is_dark(page) and not overflows(page, "dialog")


def test_recording_has_hot_functions_and_a_flame_graph(show, work):
    record(work / "recorded.db", "--", busy(), "spin", 300)
    (recording,) = recordings(work / "recorded.db")
    page = show(work / "recorded.db")
    assert page.text("h1").endswith(f"was in {recording['functions'][0]['frame']}")
    assert page.text(".flame .status") == f"all: {recording['samples']:,} samples, 100%"
    assert "main" in page.texts(".frame")


def test_perf_data_is_shown(show):
    data = FIXTURES.parent / "fuzz/seeds/perf_data/stacks"
    assert show(data).text("td code") == recordings(data)[0]["functions"][0]["frame"]


def test_diff_names_the_type_that_regressed(show, store):
    def timed(host, get_ns):
        with closing(sqlite3.connect(path := store(host=host))) as db, db:
            for name, ns in {"get": get_ns, "put": 5000, "del": 9000}.items():
                db.execute("INSERT INTO latencies VALUES (1, ?, ?, ?, 5000)", [name, ns, ns * 1.2])
        return path

    stores = timed("old", 1000), timed("new", 3000)
    lines = perfguard("diff", "--format=json", *stores).stdout
    for opened in (lambda: show(*stores, command="diff", status=1), lambda: show("-", input=lines)):
        page = opened()
        assert page.text("h1") == "get regressed"
        assert "from 1.1 µs to 3.3 µs: +200%" in page.text(".culprit-card")


def test_diff_says_that_a_profile_has_no_histograms(show):
    page = show(FIXTURES / "formats/profile-1.json", FIXTURES / "formats/profile-1-full.json", command="diff", status=2)
    assert page.text("h1") == "No type could be compared" and "no histogram of 2 types" in page.text("header")
    assert page.texts(".badge") == ["no-histogram"] * 2 and "– → 80 units" in page.text("td")


def test_audits_are_shown_as_printed_and_as_saved(show, work):
    options = ["--simulate", "--sim-dead=returns", "--sim-skid=100-300", "-e", "branches,returns", "--format=json"]
    lines = perfguard("audit", *options).stdout
    (saved,) = (work / "cache/perfguard").glob("audit-*.json")
    for arguments in ["-"], [saved]:
        page = show(*arguments, input=lines)
        assert page.text("h1") == "1 of 2 events counted exactly"
        assert "returns (dead)" in page.text("header") and "simulated" in page.text("header")
        assert "Skid" in page.texts("h2")


def test_survey_of_events_is_shown(show):
    lines = perfguard("audit", "events", "--simulate", "-r2", "-e", "branches,returns", "--format=json", "--", "true").stdout
    assert sorted(show("-", input=lines).texts("td:first-child")) == ["branches", "returns"]


def test_detector_evaluation_and_ranking_are_shown(show, work):
    for seed in range(6):
        (work / f"{seed}.csv").write_text(table(rows(seed, 200, returns=2000 if seed < 4 else 4000)))
    files = ["--format=json", "--healthy", "0.csv", "1.csv", "2.csv", "3.csv", "--abnormal", "4.csv", "5.csv"]
    lines = perfguard("detect", "eval", *files, cwd=work).stdout + perfguard("audit", "events", *files, cwd=work).stdout
    page = show("-", input=lines)
    assert page.texts("h1") == [
        "The model detects 100% of abnormal windows, at 1% false alarms", "returns best tells healthy from abnormal"]
    assert "beats chance" in page.texts(".badge")
    coloured_pixels = page.driver.execute_script("""
        const canvas = document.querySelector("canvas");
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        return data.filter((red, i) => i % 4 == 0 && Math.abs(red - data[i + 2]) > 60).length""")
    assert coloured_pixels > 500


def test_anomalies_are_shown(show, store):
    finding = {
        "kind": "anomaly", "time": "2023-11-14T22:13:20.000000Z", "tid": 7, "program": "shop\x1b", "source": "simulated",
        "elapsed_ms": 80, "windows": 9, "score": 4, "threshold": 1, "stack": ["shop!scan"], "culprit": "shop!scan",
        "moved": [{"event": "returns", "value": 4000, "usual": 2000}]}
    with closing(sqlite3.connect(path := store(incident(100)))) as db, db:
        db.execute("INSERT INTO anomalies (finding) VALUES (?)", [json.dumps(finding)])
    assert show(path).texts(".subject") == ["INCIDENTS", "ANOMALIES"]
    page = show("--anomalies", path)
    assert page.texts("h3") == ["shop\\u001b, in shop!scan"]
    assert "returns rose to 4,000 (usually 2,000)" in page.text(".culprit-card")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_windows_saves_it_gives_the_same_page(server, work, encoding):
    for clean in server.profile, FIXTURES.parent / "fuzz/seeds/trust/sample.json":
        (work / "saved").write_text("\n" + clean.read_text(), encoding=encoding, newline="\r\n")
        pages = [perfguard("report", "--format=html", path).stdout for path in (clean, work / "saved")]
        assert pages[0] and pages[0] == pages[1]


@pytest.mark.parametrize("text, reason", [
    ('\n{"auc": ', "line 2"),
    ('{"name": "left-pad"}', "line 1 holds nothing that a page can show"),
    ('{"version": 99, "machine": {}, "events": []}', "a newer perfguard"),
    ("\n", "it is empty"),
])
def test_other_json_is_refused_and_no_page_is_begun(text, reason):
    done = perfguard("report", "--format=html", "-", input=text)
    assert (done.returncode, done.stdout) == (2, "")
    assert reason in done.stderr
