// Small plots made of elements, which follow the theme by themselves; and the setting of uPlot.
/* global amount, code, counted, duration, el, gradually, note, sum, uPlot */
/* exported bar, canvasPlot, colour, distributions, legend, logAxis, logScale, mark, span, themedAxis */

const STEPS_IN_DOUBLING = 4; // As in histogram.h.

function cssShare(share) {
  return `${100 * Math.min(Math.max(share, 0), 1)}%`;
}

// Places on a track are shares of its width.
function span(from, to, classes = "") {
  return el(`span.span${classes}`, { style: { left: cssShare(from), width: cssShare(to - from) } });
}

function mark(at, classes) {
  return el(`span.mark${classes}`, { style: { left: cssShare(at) } });
}

function bar(share, classes = "") {
  return el("span.track", { "aria-hidden": true }, span(0, share, classes));
}

// Pairs of classes and a label.
function legend(entries) {
  return el("p.legend", entries.map(([classes, label]) => el("span", el(`i.swatch${classes}`), label)));
}

// From a time to its place, over the whole powers of ten that hold these times.
function logScale(times) {
  const least = times.reduce((found, ms) => ms > 0 && ms < found ? ms : found, 10);
  const most = times.reduce((found, ms) => ms > found ? ms : found, least);
  const low = Math.floor(Math.log10(least)), high = Math.floor(Math.log10(most)) + 1;
  return Object.assign(ms => (Math.log10(ms) - low) / (high - low), { low, high });
}

function logAxis(scale) {
  const ticks = [], stride = Math.ceil((scale.high - scale.low) / 5);
  for (let power = scale.low; power < scale.high; power += stride) {
    ticks.push(el("span", { style: { left: cssShare(scale(10 ** power)) } },
      duration(10 ** power).replace(".0", "")));
  }
  return el("div.axis", { "aria-hidden": true }, ticks);
}

function bucketsOf([first, counts]) {
  const start = step => 2 ** ((first + step) / STEPS_IN_DOUBLING) / 1e6;
  return counts.map((count, i) => ({ count, from: start(i), to: start(i + 1) })).filter(b => b.count);
}

function quantile(buckets, share) {
  let left = share * sum(buckets, bucket => bucket.count);
  for (const { count, from, to } of buckets) {
    if (left <= count) return from + (to - from) * left / count;
    left -= count;
  }
  return NaN;
}

function distribution({ label, buckets, threshold }, scale) {
  const tallest = Math.log(2 * Math.max(...buckets.map(bucket => bucket.count)));
  const bars = buckets.map(({ count, from, to }) => {
    const column = span(scale(from), scale(to), threshold && to > threshold ? ".over" : "");
    column.style.height = cssShare(Math.log(2 * count) / tallest);
    column.title = `${amount(count)} from ${duration(from)} to ${duration(to)}`;
    return column;
  });
  const figures = `${counted(sum(buckets, bucket => bucket.count), "unit")} · median ` +
    `${duration(quantile(buckets, 0.5))} · p99 ${duration(quantile(buckets, 0.99))}`;
  const limit = threshold ? `limit ${duration(threshold)}` : "";
  return el("figure.distribution",
    el("figcaption", code(label), el("span.limit", limit)),
    el("div.columns", { role: "img", "aria-label": `${label}: ${figures} ${limit}` },
      bars, threshold > 0 && mark(scale(threshold), ".threshold")),
    logAxis(scale), note(figures));
}

// Each type has a label, a histogram and perhaps a threshold. All share one scale.
function distributions(types) {
  const plotted = types.map(type => ({ ...type, buckets: bucketsOf(type.histogram) }))
    .filter(type => type.buckets.length);
  if (!plotted.length) return note("No times have been recorded.");
  const scale = logScale(plotted.flatMap(
    ({ buckets, threshold }) => [buckets[0].from, buckets[buckets.length - 1].to, threshold]));
  const grid = el("div.grid");
  return [note("Both axes are logarithmic, so that one slow unit shows beside a million quick ones."),
    grid, gradually(grid, plotted, 9, type => distribution(type, scale))];
}

// A canvas needs the colour itself, which only an element can work out from the theme.
function colour(variable) {
  const probe = document.body.appendChild(el("i", { style: { color: `var(--${variable})` } }));
  const value = getComputedStyle(probe).color;
  probe.remove();
  return value;
}

function themedAxis(settings) {
  return {
    font: "12px system-ui, sans-serif",
    labelFont: "12px system-ui, sans-serif",
    stroke: () => colour("faint"),
    grid: { stroke: () => colour("rule"), width: 1 },
    ticks: { show: false },
    ...settings,
  };
}

// A plot that fills the holder's width.
function canvasPlot(holder, settings, data) {
  function fit() {
    const width = holder.clientWidth;
    if (width !== plot.width) plot.setSize({ width, height: settings.height });
  }
  queueMicrotask(fit); // Once the holder is on the page, and before uPlot first draws.
  const plot = new uPlot({ width: 600, legend: { show: false }, ...settings }, data, holder);
  new ResizeObserver(fit).observe(holder);
  document.addEventListener("theme", () => plot.redraw(false, true));
  return plot;
}
