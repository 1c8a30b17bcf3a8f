// Numbers and names as people read them. What is unknown becomes a dash.
/* exported CAUSES, UNKNOWN, amount, capitalised, clock, counted, duration, listed, percent, printable,
   signedPercent, sum */

const UNKNOWN = "–";

const CAUSES = {
  "on-cpu": "on CPU",
  blocked: "blocked",
  paging: "paging",
  preempted: "waiting for a CPU",
  stopped: "stopped",
  unknown: "unknown",
};

const GROUPED = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

function amount(value) {
  if (!Number.isFinite(value)) return UNKNOWN;
  return Math.abs(value) >= 100 ? GROUPED.format(value) : String(Number(value.toPrecision(3)));
}

function counted(count, one, many = `${one}s`) {
  return `${amount(count)} ${count === 1 ? one : many}`;
}

// Rounds as the text report does, so that the two agree.
function duration(ms) {
  if (!Number.isFinite(ms)) return UNKNOWN;
  const units = ["ns", "µs", "ms", "s"];
  let value = ms * 1e6, unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; unit++) value /= 1000;
  return `${unit && value < 9.95 ? value.toFixed(1) : GROUPED.format(value)}\u00a0${units[unit]}`;
}

function percent(share) {
  if (!Number.isFinite(share)) return UNKNOWN;
  const value = 100 * share, size = Math.abs(value);
  if (size > 99 && size < 100) return `${Math.trunc(10 * value) / 10}%`; // 100% means all.
  return `${size >= 10 ? GROUPED.format(value) : Number(value.toPrecision(2))}%`;
}

function signedPercent(share) {
  return (share > 0 ? "+" : "") + percent(share);
}

// Readers of one page may be anywhere, so times are in UTC.
function clock(time) {
  return new Date(time).toISOString().slice(0, 19).replace("T", " ");
}

function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

function listed(names, most) {
  const rest = names.length > most ? ` and ${amount(names.length - most)} more` : "";
  return names.slice(0, most).join(", ") + rest;
}

function sum(items, valueOf) {
  return items.reduce((total, item) => total + valueOf(item), 0);
}

// Control characters and marks of direction could hide or reorder what stands beside them.
function printable(text) {
  return String(text).replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu,
    character => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}
