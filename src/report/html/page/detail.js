// One incident, in full if its evidence is on the page.
/* global CAUSES, FlameGraph, amount, badge, bar, block, capitalised, clock, code, counted, duration, el,
   facts, legend, note, percent, sentences, span, sum, table */
/* exported incidentAddress, incidentDetail, incidentLink, overrunOf, overrunSentence */

const SPLIT_KEYS = {
  "on-cpu": "running_ms", blocked: "blocked_ms", paging: "paging_ms", preempted: "cpu_wait_ms",
  stopped: "stopped_ms",
};

function incidentAddress({ run, id }) {
  return `#incident-${run.prefix}${id}`;
}

function incidentLink(row, ...children) {
  return el("a", { href: incidentAddress(row) }, children);
}

function overrunOf(row) {
  const typeset = (_, digit, unit) => `${digit}\u00a0${unit.replace("u", "µ")}`;
  if (row.evidence) return row.evidence.overrun.replace(/(\d) (ns|us|ms|s)\b/g, typeset);
  const verb = row.finished ? "took" : "had not ended after";
  return `${row.type.label} ${verb} ${duration(row.elapsed)} (limit ${duration(row.threshold)})`;
}

// A type's name keeps its case.
function overrunSentence(row) {
  return row.type.name ? overrunOf(row) : capitalised(overrunOf(row));
}

function timeSplit(incident) {
  const parts = Object.entries(SPLIT_KEYS).map(([cause, key]) => ({ cause, ms: incident[key] }))
    .filter(part => part.ms > incident.elapsed_ms / 200);
  const whole = Math.max(sum(parts, part => part.ms), incident.elapsed_ms);
  let reached = 0;
  const spans = parts.map(({ cause, ms }) => span(reached / whole, (reached += ms) / whole, `.${cause}`));
  return parts.length > 0 && block("Where the time went", el("span.track.split", spans),
    legend(parts.map(({ cause, ms }) => [`.${cause}`, `${duration(ms)} ${CAUSES[cause]}`])));
}

function queuedUnits({ queued, elapsed_ms: elapsed }) {
  return queued && block("Queued units",
    note("None of these was slow, but together they kept the loop from its wait."),
    table(queued, [
      ["Type", type => code(type.type || "(untyped)")],
      ["Units", type => amount(type.count), ".number"],
      ["Time", type => duration(type.total_ms), ".number"],
      ["Share", type => bar(type.total_ms / elapsed), ".plot"],
    ]));
}

// The frames of the call tree that the typical stack runs through, the leaf first.
function typicalPath({ call_tree: tree, stack }) {
  let parent = null;
  return [...stack].reverse().map(label => {
    parent = tree.findIndex(node => node.parent === parent && node.frame === label);
    return { label, node: tree[parent] };
  }).reverse();
}

function stackAndFlame(incident) {
  if (!incident.stack.length) return block("Stack", note(`None: ${incident.no_stack || "unknown"}.`));
  const path = typicalPath(incident);
  const culprit = path.find(step => step.label === incident.culprit) || {};
  const whole = sum(incident.call_tree, node => node.self_ms);
  const frames = incident.call_tree.map(node => ({
    label: node.frame, parent: node.parent === null ? -1 : node.parent, total: node.total_ms,
    isCulprit: node === culprit.node,
  }));
  const place = ({ inlined, file, line }) =>
    el("div", { title: file }, inlined && `${inlined}, inlined, at `, `${file.split("/").pop()}:${line}`);
  const hintOf = step => incident.hints.filter(hint => hint.frame === step.label).slice(0, 1)
    .map(hint => el("div.hint", "Hint: it refers to ", hint.strings.map(text => `"${text}"`).join(", ")));
  path.forEach((step, i) => { step.places = incident.source[i].filter(source => source.file); });
  return [
    frames.length > 0 && block("Flame graph", new FlameGraph(frames, duration).element),
    block("Typical stack", table(path, [
      ["Share", step => percent(step.node && step.node.total_ms / whole), ".number"],
      ["Frame", step => [code(step.label), " ", step === culprit && badge("culprit", "bad"),
        el("div.note", step.places.map(place), hintOf(step))], ".wide"],
    ], path.indexOf(culprit) + 8)),
  ];
}

function countRemarks(count) {
  return [
    count.state !== "counted" && count.state,
    ["noisy", "dead", "biased"].includes(count.trust) && `audited: ${count.trust}`,
    count.corrected !== null && `corrected to ${amount(count.corrected)}`,
    count.stand_in && `counts ${count.stand_in}`,
    count.user_only && "user only",
  ].filter(Boolean);
}

function countersAndVerdict({ counters, work }) {
  if (!counters) return false;
  const ofWork = {
    more: "It did more work than usual. ", slower: "It did much the same work as usual, more slowly. ",
  };
  return block("Counters",
    el("p", "Verdict: ", badge(counters.verdict), " ", ofWork[work], counters.summary),
    sentences([...counters.evidence, ...counters.advice]),
    table(Object.entries(counters.events), [
      ["Event", ([event]) => code(event)],
      ["Count", ([, count]) => count.unit === "ns" ? duration(count.count / 1e6) : amount(count.count),
        ".number"],
      ["Source", ([, count]) => [count.source, ...countRemarks(count)].join(", ")],
    ]),
    note(`Counted for ${duration(1000 * counters.elapsed_s)}, once the unit had overrun. `,
      counters.caveats.join(" ")));
}

function holderOf({ holder, no_holder: reason }) {
  if (!holder) return reason && block("Holder", note(`Unknown: ${reason}.`));
  return block("Holder", facts(
    ["Program", [holder.program, `, process ${holder.pid}`, holder.tid && `, thread ${holder.tid}`,
      holder.thread && ` (${holder.thread})`]],
    ["Its client", holder.peer],
    ["Its latest request", holder.request && code(holder.request)],
    ["Evidence", capitalised(holder.evidence)],
    ["Its stack", holder.stack.length > 0 && code(holder.stack.slice(0, 12).join(" < "))]));
}

function otherThreads({ other_threads: threads }) {
  return threads.length > 0 && block("Meanwhile", table(threads, [
    ["Thread", thread => `${thread.tid} (${thread.thread || "?"})`],
    ["Stack", thread => code(thread.stack.slice(0, 6).join(" < "))],
  ]));
}

function circumstances(row, incident) {
  const wait = [incident.blocked_in, incident.blocked_on && ` on ${incident.blocked_on}`,
    incident.wait_channel && `, in the kernel's ${incident.wait_channel}`];
  return facts(
    ["When", `${clock(row.time)} UTC`],
    ["Host", row.run.host],
    ["Program", [row.run.program, incident.pid && `, process ${incident.pid}, thread ${incident.tid}`,
      incident.thread && ` (${incident.thread})`]],
    ["Store", row.run.isOneOfSeveral && row.run.store],
    ["Request", incident.request && code(incident.request)],
    ["Client", incident.peer],
    ["Wait", row.cause === "blocked" && incident.blocked_in && wait],
    ["Back end", !incident.blocked_in && incident.blocked_on],
    ["Queued", incident.queued_ms > 0 && `${duration(incident.queued_ms)}, behind other work`],
    ["Ran", (incident.children || []).map(child => `${child.program} (${child.pid})`).join(", ")],
    ["Files", (incident.files || []).join(", ")],
    ["In the kernel", incident.kernel_stack && code(incident.kernel_stack.join(" < "))],
    ["Waited for", row.waitsFor && incidentLink({ ...row, id: row.waitsFor }, `incident ${row.waitsFor}`)],
    ["Path", incident.new_path && "never seen in training"]);
}

// A path that is safe to paste into a command.
function shellWord(path) {
  const word = path.startsWith("-") ? `./${path}` : path;
  return /^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

function incidentDetail(row) {
  const incident = row.evidence && JSON.parse(row.evidence.line), { worst, count, heading } = row.problem;
  const ownHeading = row.waitsFor ? `waiting for another that was ${heading}` : heading;
  return [
    el("h1", { id: "detail-title" }, capitalised(row.evidence ? row.evidence.cause : ownHeading)),
    el("p.lead", overrunSentence(row)),
    circumstances(row, incident || {}),
    incident
      ? [timeSplit(incident), holderOf(incident), queuedUnits(incident), stackAndFlame(incident),
        countersAndVerdict(incident), otherThreads(incident)]
      : el("p.notice", "Its stacks are in the store, but not on this page. ",
        worst.evidence && ["See ", incidentLink(worst, `the slowest of ${counted(count, "incident")}`),
          " with this culprit. "],
        "To read this one: ", code(`perfguard report --incident ${row.id} ${shellWord(row.run.store)}`)),
  ];
}
