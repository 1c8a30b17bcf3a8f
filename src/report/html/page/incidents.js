// Incidents: who is to blame, when they happened, and how each type's times are spread.
/* global CAUSES, Timeline, amount, bar, block, button, capitalised, clock, code, counted, distributions,
   duration, el, fill, gradually, incidentAddress, incidentDetail, incidentLink, legend, listed, note,
   opening, overrunOf, overrunSentence, percent, sum, table */
/* exported incidentsPart */

function distinct(values) {
  return [...new Set(values)].filter(Boolean);
}

// Joins the lines that incidents.c wrote. Evidence is parsed only when it is opened.
function readIncidents([summaryLine, rowsLine, ...evidenceLines]) {
  const summary = JSON.parse(summaryLine), { hosts, runs, types, problems } = summary;
  const storeNumbers = new Map(distinct(runs.map(run => run.store)).map((store, i) => [store, i + 1]));
  for (const run of runs) {
    run.host = hosts[run.host];
    run.isOneOfSeveral = storeNumbers.size > 1;
    run.prefix = run.isOneOfSeveral ? `${storeNumbers.get(run.store)}-` : "";
  }
  for (const type of types) type.label = type.is_backlog ? "(backlog)" : type.name || "(untyped)";
  const rows = JSON.parse(rowsLine).map(
    ([id, time, elapsed, threshold, run, type, problem, cause, finished, waitsFor]) => ({
      id, time, elapsed, threshold, cause, finished, waitsFor,
      run: runs[run], type: types[type], problem: problems[problem],
    }));
  // Evidence comes in the order of the rows.
  for (let i = 0, at = 0; i < evidenceLines.length; i += 2) {
    const [run, id, overrun, cause] = JSON.parse(evidenceLines[i]);
    while (rows[at].id !== id || rows[at].run !== runs[run]) at++;
    rows[at].evidence = { overrun, cause, line: evidenceLines[i + 1] };
  }
  for (const row of rows.sort((a, b) => b.elapsed - a.elapsed)) {
    if (!row.waitsFor && !row.problem.worst) row.problem.worst = row;
    if (!row.type.latest || row.time > row.type.latest.time) row.type.latest = row;
  }
  return {
    ...summary, rows, withEvidence: evidenceLines.length / 2,
    lostMs: sum(problems, problem => problem.total_ms),
  };
}

function incidentsOpening(data) {
  const { runs, hosts, rows, count, units, unstored, expired, lostMs } = data;
  const programs = distinct(runs.map(run => run.program));
  const where = hosts.length > 2 ? counted(hosts.length, "host") : hosts.join(" and ");
  const times = rows.map(row => row.time);
  const [first, last] = [Math.min, Math.max].map(pick => count && clock(times.reduce((a, b) => pick(a, b))));
  const end = count && last.startsWith(first.slice(0, 10)) ? last.slice(11) : last;
  return opening("Incidents",
    count ? `${counted(count, "incident")} cost ${duration(lostMs)}` : "No incidents",
    note([
      count && `${first}${first === last ? "" : ` to ${end}`} UTC`,
      listed(programs, 3),
      where && `on ${where}`,
      units >= Math.max(count, 1) && `${counted(units, "unit")} watched`,
      data.filtered_out && `${counted(data.filtered_out, "incident")} filtered out`,
      data.skipped && `${counted(data.skipped, "file")} could not be read in full`,
      unstored && `${amount(unstored)} more overran, too fast to store`,
      expired && `${amount(expired)} older ones made way under the store's cap`,
    ].filter(Boolean).join(" · ")));
}

function problemCard(problem, { hosts, lostMs }) {
  const { worst, count, waiters, total_ms: total } = problem;
  const seenOn = problem.hosts.sort((a, b) => b[1] - a[1])
    .map(([host, times]) => `${hosts[host]} (${amount(times)})`);
  const card = incidentLink(worst,
    el("div.what",
      el("h3", capitalised(problem.heading)),
      el("p", count > 1 ? `At worst, ${overrunOf(worst)}` : overrunSentence(worst), "."),
      problem.is_excused && note("This was the machine's doing, not the program's."),
      waiters > 0 && note(`${counted(waiters, "other unit")} waited for it.`),
      hosts.length > 1 && note(`On ${amount(seenOn.length)} of ${counted(hosts.length, "host")}: `,
        listed(seenOn, 5))),
    el("div.cost", el("strong", duration(total)), bar(total / lostMs, `.${problem.cause}`),
      note(`${percent(total / lostMs)} · ${counted(count, "incident")}`)));
  card.classList.add("culprit-card", problem.cause);
  return el("li", card);
}

function problemList(data) {
  const list = el("ol.culprits", { "aria-label": "Culprits, the costliest first" });
  return [list, gradually(list, data.problems, 4, problem => problemCard(problem, data))];
}

// A menu whose `chosen` is one of the items, or undefined for all.
function menu(label, items, labelOf, onchange) {
  const select = el("select", { "aria-label": label, onchange },
    el("option", label), items.map(item => el("option", labelOf(item))));
  select.hidden = items.length < 2;
  return Object.assign(select, { chosen: () => items[select.selectedIndex - 1] });
}

function incidentTable(rows, hasHosts) {
  return table(rows, [
    ["Began, UTC", row => incidentLink(row, clock(row.time)), ".time"],
    ["Took", row => (row.finished ? "" : "over ") + duration(row.elapsed), ".number"],
    ["Type", row => code(row.type.label)],
    ["Why", row => [el(`i.swatch.${row.cause}`), row.waitsFor ? `waited for incident ${row.waitsFor}`
      : row.problem.heading], ".wide"],
    ...hasHosts ? [["Host", row => row.run.host]] : [],
  ], 10) || note("No incident fits.");
}

function coverage({ count, rows, withEvidence }) {
  return withEvidence < count && note(
    rows.length < count && `The sums cover all incidents; the slowest ${amount(rows.length)} are listed. `,
    `This page holds the stacks and counters of ${amount(withEvidence)} of ${counted(count, "incident")}: `,
    "the slowest of each costly culprit, the latest, and the slowest of all. The store holds the rest.");
}

function explorer(data) {
  const { rows, hosts } = data, holder = el("div.incidents"), tally = el("output.note");
  let chosen = rows, range = [-Infinity, Infinity];
  const problem = menu("All culprits", data.problems, item => item.heading, choose);
  const type = menu("All types", data.types.filter(item => item.latest), item => item.label, choose);
  const host = menu("All hosts", hosts, item => item, choose);
  const order = el("select", { "aria-label": "Order", onchange: list },
    el("option", "Slowest first"), el("option", "Latest first"));
  const timeline = new Timeline(rows, {
    colourOf: row => row.cause,
    describe: overrunOf,
    open: row => { location.hash = incidentAddress(row); },
    onZoom: (...ends) => {
      range = ends;
      list();
    },
  });

  function choose() {
    const [ofProblem, ofType, ofHost] = [problem, type, host].map(select => select.chosen());
    chosen = rows.filter(row => (!ofProblem || row.problem === ofProblem) &&
      (!ofType || row.type === ofType) && (!ofHost || row.run.host === ofHost));
    timeline.show(chosen);
    list();
  }

  function list() {
    const shown = chosen.filter(row => row.time >= range[0] && row.time <= range[1]);
    if (order.selectedIndex) shown.sort((a, b) => b.time - a.time);
    fill(tally, counted(shown.length, "incident"));
    fill(holder, incidentTable(shown, hosts.length > 1));
  }

  const causes = distinct(rows.map(row => row.cause)).map(cause => [`.${cause}`, CAUSES[cause]]);
  return block("Timeline", el("div.controls", problem, type, host, order, tally), legend(causes),
    timeline.element, holder, coverage(data));
}

// Those with incidents come first. In a store of version 1, only incidents tell a threshold.
function typeDistributions({ types }) {
  const unitsOf = type => sum(type.histogram[1], count => count);
  return block("Latency of each type", distributions(types
    .map(type => ({ ...type, threshold: type.threshold || (type.latest && type.latest.threshold) }))
    .sort((a, b) => !a.latest - !b.latest || unitsOf(b) - unitsOf(a))));
}

// The address names the open incident, so that it can be shared, and Back closes it.
function detailDialog({ rows }) {
  const dialog = el("dialog", {
    "aria-labelledby": "detail-title",
    onclick: event => event.target === dialog && dialog.close(),
    onclose: () => dialog.open || history.replaceState(null, "", location.href.split("#")[0]),
  });
  function follow() {
    const wanted = location.hash;
    const row = wanted && rows.find(other => incidentAddress(other) === wanted);
    if (!row) return dialog.close();
    const close = button("Close", () => dialog.close());
    fill(dialog, el("article", el("div.top", el("p.subject", `Incident ${row.id}`), close),
      incidentDetail(row)));
    if (!dialog.open) dialog.showModal();
    close.focus();
    const culprit = dialog.querySelector(".frame.culprit"), frames = dialog.querySelector(".window");
    if (culprit) frames.scrollTop = culprit.offsetTop - frames.clientHeight / 2;
  }
  addEventListener("hashchange", follow);
  addEventListener("load", follow);
  return dialog;
}

function incidentsPart(lines) {
  const data = readIncidents(lines);
  return [incidentsOpening(data), data.count > 0 && [problemList(data), explorer(data), detailDialog(data)],
    data.types.length > 0 && typeDistributions(data)];
}
