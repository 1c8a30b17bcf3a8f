// A comparison of two profiles or stores, type by type.
/* global UNKNOWN, amount, badge, block, code, counted, duration, el, mark, note, opening, sentences,
   signedPercent, span, table */
/* exported diffPart */

function diffLabel(type) {
  return type.type || "(untyped)";
}

function shiftText(shift) {
  if (!shift) return UNKNOWN;
  const [value, low, high] = [shift.percent, shift.low, shift.high].map(n => signedPercent(n / 100));
  return `${value} (${low} to ${high})`;
}

// Halving and doubling lie equally far from the middle.
function shiftPlotter(types) {
  const logOf = change => Math.log(Math.max(1 + change / 100, 0.01));
  const reach = 1.1 * types.flatMap(type => [type.median_shift, type.p99_shift]).filter(Boolean)
    .reduce((most, shift) => Math.max(most, Math.abs(logOf(shift.percent))), Math.LN2);
  const place = change => 0.5 + logOf(change) / reach / 2;
  return (shift, classes) => shift && el("span.track.range", { "aria-hidden": true }, mark(0.5, ".zero"),
    span(Math.max(place(shift.low), 0), Math.min(place(shift.high), 1), `.thin${classes}`),
    mark(place(shift.percent), `.dot${classes}`));
}

function pathSentence({ change, path, old_calls: before, new_calls: after }) {
  const what = {
    new: `New, ${amount(after)} a unit`,
    "more-calls": `More calls, from ${amount(before)} to ${amount(after)} a unit`,
  };
  return [`${what[change] || "Changed code"}: `, code(path.slice(0, 5).join(" < "))];
}

function regressionCard(type) {
  const [title, key, shift] = type.verdict === "longer-tail"
    ? ["p99", "p99_ms", type.p99_shift] : ["median", "median_ms", type.median_shift];
  return el("li", el("div.culprit-card.over", el("div.what", el("h3", diffLabel(type)),
    el("p", `Its ${title} went from ${duration(type.old[key])} to ${duration(type.new[key])}: `,
      shiftText(shift), "."),
    type.own_shift && note(`Beside the other types, its median moved by ${shiftText(type.own_shift)}.`),
    sentences(type.paths.slice(0, 5).map(pathSentence)))));
}

function diffPart(types) {
  const regressed = types.filter(type => type.regression), plot = shiftPlotter(types);
  const common = types[0].common_shift_percent;
  const unknown = types.filter(type => type.verdict === "no-histogram").length;
  const toneOf = type => type.regression ? "bad" : type.verdict === "faster" ? "good" : "plain";
  const change = (key, shiftKey) => type => [
    el("div", duration(type.old && type.old[key]), " → ", duration(type.new && type.new[key])),
    plot(type[shiftKey], type.regression ? ".over" : ""), type[shiftKey] && note(shiftText(type[shiftKey])),
  ];
  return [
    opening("Diff", regressed.length === 1 ? `${diffLabel(regressed[0])} regressed`
      : regressed.length ? `${counted(regressed.length, "type")} regressed`
        : common === null ? "No type could be compared" : "No type surely regressed",
    common !== null && note(`${counted(types.length - unknown, "type")} compared · together they moved by `,
      signedPercent(common / 100)),
    unknown > 0 && note(`A profile has no histogram of ${counted(unknown, "type")}.`)),
    regressed.length > 0 && el("ol.culprits", regressed.map(regressionCard)),
    block("Each type", note("A dot right of the line is slower, and its bar spans the likely range."),
      table([...regressed, ...types.filter(type => !type.regression)], [
        ["Type", type => [code(diffLabel(type)),
          note([type.old, type.new].map(side => amount(side ? side.units : 0)).join(" → "), " units")]],
        ["Verdict", type => badge(type.verdict, toneOf(type))],
        ["Median", change("median_ms", "median_shift"), ".plot"],
        ["p99", change("p99_ms", "p99_shift"), ".plot"],
      ], 50)),
  ];
}
