// How far counts can be believed, and which events are worth counting.
/* global UNKNOWN, amount, badge, bar, block, code, counted, el, listed, mark, note, opening, percent,
   signedPercent, span, table */
/* exported auditPart, rankingPart, savedAuditPart, surveyPart */

const TONES = new Map([["exact", "good"], ["biased", "doubtful"], ["noisy", "doubtful"], ["dead", "bad"]]);
const SMALLEST_ERROR = 1e-8;

function eventLabel({ machine, event }) {
  return machine ? `${machine} ${event}` : event;
}

const EVENT_COLUMN = ["Event", row => code(eventLabel(row))];
const VERDICT_COLUMN = ["Verdict", row => badge(row.verdict, TONES.get(row.verdict))];

function sourcesOf(events) {
  const sources = [...new Set(events.map(event => event.source))].filter(Boolean);
  return sources.length > 0 && `Counts: ${sources.join(", ")}.`;
}

// Errors span many powers of ten, from SMALLEST_ERROR to 100%.
function errorColumn(heading, key, format = percent) {
  const place = share => 1 - Math.log(Math.abs(share)) / Math.log(SMALLEST_ERROR);
  return [heading, row => Number.isFinite(row[key]) ? [format(row[key]), bar(place(row[key]))] : UNKNOWN,
    ".plot"];
}

function verdicts(events, ...remarks) {
  const doubtful = events.filter(event => TONES.has(event.verdict) && event.verdict !== "exact");
  const exact = events.filter(event => event.verdict === "exact");
  const supported = events.filter(event => event.verdict !== "unsupported");
  const others = events.filter(event => !doubtful.includes(event) && !exact.includes(event));
  return [
    opening("Audit", `${amount(exact.length)} of ${counted(supported.length, "event")} counted exactly`,
      doubtful.length > 0 && el("p.lead",
        `Take care with ${listed(doubtful.map(event => `${eventLabel(event)} (${event.verdict})`), 6)}.`),
      note(sourcesOf(supported), remarks)),
    block("Verdicts", note("Bias is the worst mean error, and spread the deviation from run to run. ",
      "The bars are logarithmic, up to 100%."),
    table([...doubtful, ...exact, ...others], [EVENT_COLUMN, VERDICT_COLUMN,
      errorColumn("Bias", "bias", signedPercent), errorColumn("Spread", "spread")], 30)),
  ];
}

// A row for each of the items of each event, under a title; or nothing.
function auditBlock(title, remark, events, itemsOf, columns) {
  const rows = events.flatMap(event => itemsOf(event).map(item => ({ ...event, ...item })));
  return rows.length > 0 && block(title, note(remark), table(rows, [EVENT_COLUMN, ...columns], 12));
}

function overcounts(events, eachOf) {
  const causes = event => Object.entries(event.overcount)
    .map(([cause, fit]) => ({ cause, each: eachOf(fit) })).filter(item => item.each);
  return auditBlock("Overcount", "Counts that the program did not cause.", events, causes, [
    ["For each", row => row.cause.replace("_", " ")], ["Extra counts", row => amount(row.each), ".number"]]);
}

// A skid has a mode, a median, a most and a missing_share.
function skids(events, skidsOf) {
  const longest = events.flatMap(skidsOf).reduce((most, skid) => Math.max(most, skid.most), 1);
  return auditBlock("Skid", "How many events late a sample comes: usually (the dot), and at worst.",
    events, skidsOf, [
      ["Mode", row => row.mode],
      ["Median", row => amount(row.median), ".number"],
      ["Most", row => amount(row.most), ".number"],
      ["", row => el("span.track.range", span(0, row.most / longest, ".thin"),
        mark(row.median / longest, ".dot")), ".plot"],
      ["Missing", row => percent(row.missing_share), ".number"],
    ]);
}

function auditPart(events) {
  const filters = { none: "no filter", interrupt: "filtered at interrupts", switch: "saved at switches" };
  return [
    verdicts(events),
    overcounts(events, fit => fit && fit.kept && fit.each),
    skids(events, event => Object.entries(event.skid).filter(([, skid]) => skid && skid.overshoot)
      .map(([mode, skid]) => ({ mode, missing_share: skid.missing_share, ...skid.overshoot }))),
    auditBlock("Ways of collecting", "The error of each way, beside a noisy process.", events,
      event => event.collection, [
        ["Way", row => `${row.mode}, ${filters[row.filter]}`], errorColumn("Error", "error", signedPercent)]),
    auditBlock("Multiplexing", "The error of counts that were scaled up to the whole run.", events,
      event => event.multiplexing, [
        ["Workload", row => row.workload], ["Counted for", row => percent(row.running_share), ".number"],
        errorColumn("Mean error", "mean_error"), errorColumn("Worst", "worst_error")]),
    auditBlock("Known answers", "Code whose true count follows from its text.", events,
      event => event.answers.filter(answer => answer.true !== null), [
        ["Code", row => row.kernel || UNKNOWN], ["True", row => amount(row.true), ".number"],
        ["Mean", row => amount(row.mean), ".number"], ["Error", row => amount(row.error), ".number"],
        ["Deviation", row => amount(row.deviation), ".number"]]),
  ];
}

function savedAuditPart(audits) {
  return audits.map(({ machine, events }) => [
    verdicts(events, ` On ${machine.cpu}, microcode ${machine.microcode}, kernel ${machine.kernel}.`),
    overcounts(events, each => each),
    skids(events, ({ skid, most_skid: most }) =>
      Number.isFinite(most) ? [{ mode: "plain", median: skid, most }] : []),
  ]);
}

function closestTo({ correlations }) {
  const [closest] = Object.entries(correlations).sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  return closest ? [code(closest[0]), ` (${closest[1].toFixed(2)})`] : UNKNOWN;
}

function surveyPart(events) {
  const chosen = events.filter(event => event.rank).sort((a, b) => a.rank - b.rank);
  return [
    opening("Audit of events", `${amount(chosen.length)} of ${counted(events.length, "event")} ` +
      "carry most of the information", el("p.lead", listed(chosen.map(eventLabel), 8)),
    note(sourcesOf(events))),
    block("Events", table([...chosen, ...events.filter(event => !event.rank)], [
      EVENT_COLUMN, VERDICT_COLUMN, ["Mean", row => amount(row.mean), ".number"],
      errorColumn("Spread", "spread"),
      ["Carried so far", row => row.rank ? [percent(row.carried), bar(row.carried)] : UNKNOWN, ".plot"],
      ["Most like", closestTo],
    ], 30)),
  ];
}

function rankingPart(events) {
  const best = events.reduce((most, event) => Math.max(most, event.fisher_score), 0);
  const spread = key => row => `${amount(row[key].mean)} ± ${amount(row[key].deviation)}`;
  return [
    opening("Ranking of events", `${events[0].event} best tells healthy from abnormal`,
      note(sourcesOf(events))),
    block("Events", table(events, [
      EVENT_COLUMN,
      ["Fisher score", row => [amount(row.fisher_score), bar(row.fisher_score / best)], ".plot"],
      ["Healthy", spread("healthy"), ".number"], ["Abnormal", spread("abnormal"), ".number"],
    ], 30)),
  ];
}
