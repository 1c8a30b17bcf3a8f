// A profile: the tree in which guards tell a loop's types apart, and the types' times.
/* global amount, badge, block, code, counted, distributions, duration, el, legend, listed, logAxis,
   logScale, mark, note, opening, percent, span */
/* exported profilePart */

function typeLeaf(type, scale) {
  const figures = `median ${duration(type.median_ms)}, p99 ${duration(type.p99_ms)}, ` +
    `slowest ${duration(type.max_ms)}`;
  const ownGuards = type.guards.filter(guard => guard !== type.name);
  return el("li", el("div.leaf",
    el("div", el("strong", code(type.name)), " ", type.basis !== "floor" && badge(type.basis),
      note(`${counted(type.samples, "unit")}, ${figures}, limit ${duration(type.threshold_ms)}`,
        ownGuards.length > 0 && `; known by ${listed(ownGuards, 3)}`)),
    el("span.track.range", { "aria-hidden": true },
      span(scale(type.median_ms), scale(type.max_ms), ".thin"),
      span(scale(type.median_ms), scale(type.p99_ms)),
      type.threshold_ms > 0 && mark(scale(type.threshold_ms), ".threshold"))));
}

// Branches on the guard that most of the types share, for as long as two share one.
function typeTree(types, scale) {
  const branches = [];
  for (let rest = types; rest.length;) {
    const sharers = new Map();
    for (const type of rest) {
      for (const guard of new Set(type.guards)) sharers.set(guard, [...sharers.get(guard) || [], type]);
    }
    const [guard, under = []] = [...sharers].sort((a, b) => b[1].length - a[1].length)[0] || [];
    if (under.length < 2) return el("ul.tree", branches, rest.map(type => typeLeaf(type, scale)));
    const beneath = under.map(type => ({ ...type, guards: type.guards.filter(other => other !== guard) }));
    branches.push(el("li", el("details", { open: "" },
      el("summary", "through ", code(guard), ` (${counted(under.length, "type")})`),
      typeTree(beneath, scale))));
    rest = rest.filter(type => !under.includes(type));
  }
  return el("ul.tree", branches);
}

function loopBlock(loop, index, scale) {
  const types = loop.types.map(type => ({ ...type, guards: [...new Set([...type.needs, ...type.voters])] }));
  return block(`Loop ${index + 1}${loop.home ? `, in ${loop.home}` : ""}`,
    legend([["", "median to p99, and on to the slowest"], [".threshold", "limit"]]),
    el("div.leaf", el("div"), logAxis(scale)),
    typeTree(types.sort((a, b) => b.samples - a.samples), scale),
    note(`Units that fit no type have a limit of ${duration(loop.untyped_threshold_ms)}.`));
}

function profilePart([profile]) {
  const types = profile.loops.flatMap(loop => loop.types);
  const scale = logScale(types.flatMap(type => [type.median_ms, type.max_ms, type.threshold_ms]));
  const { held_out_right: right, held_out_units: units } = profile;
  return [
    opening("Profile", `${profile.program} has ${counted(types.length, "type")} of unit, in ` +
      counted(profile.loops.length, "loop"),
    note(counted(profile.guards, "guard"),
      units > 0 && `, right for ${percent(right / units)} of ${amount(units)} held-out units`,
      ` · build ${profile.build}`)),
    profile.loops.map((loop, index) => loopBlock(loop, index, scale)),
    block("Latency in training", distributions(
      types.map(type => ({ label: type.name, histogram: type.histogram, threshold: type.threshold_ms })))),
  ];
}
