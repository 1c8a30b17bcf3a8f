// A flame graph whose frames are buttons, so that keyboards and screen readers can walk it.
/* global button, el, fill, note, percent */
/* exported FlameGraph */

const FRAME_HEIGHT_PX = 24;
const THINNEST_SHARE = 0.002;
const FILE_HUES = [213, 165, 265, 110, 190, 305]; // Red and yellow mean the culprit and a match.

class FlameGraph {
  // Frames have a label, a total, and a parent: the index of an earlier one, or -1.
  constructor(frames, describeAmount) {
    this.describeAmount = describeAmount;
    this.root = { label: "all", total: 0, depth: 0, start: 0, children: [] };
    this.frames = [this.root];
    this.hueOfFile = new Map();
    for (const frame of frames) {
      const parent = this.frames[frame.parent + 1];
      this.frames.push({ ...frame, parent, depth: parent.depth + 1, children: [] });
      parent.children.push(this.frames[this.frames.length - 1]);
      if (parent === this.root) parent.total += frame.total;
    }
    for (const frame of this.frames) {
      let start = frame.start;
      for (const child of frame.children.sort((a, b) => b.total - a.total)) {
        child.start = start;
        start += child.total;
      }
    }
    this.buildControls();
    this.zoom(this.root);
  }

  buildControls() {
    this.field = el("input", {
      type: "search", placeholder: "Search functions", "aria-label": "Search functions",
      oninput: () => this.search(),
      onkeydown: event => {
        if (event.key !== "Enter") return;
        event.preventDefault(); // Or it would press the frame too.
        this.focus(this.widestMatch);
      },
    });
    this.found = el("output.note");
    this.reset = button("Reset zoom", () => this.focus(this.root, true));
    this.graph = el("div.frames", { role: "group", "aria-label": "Flame graph" });
    this.status = el("p.status");
    this.element = el("div.flame", el("div.controls", this.field, this.reset, this.found),
      el("div.window", this.graph), this.status,
      note("Callers are above, and each file has a tint. ",
        "Click or press Enter to zoom; arrow keys move, and Escape zooms out."));
  }

  zoom(top) {
    this.top = top;
    this.reset.disabled = top === this.root;
    this.buttons = new Map();
    for (let caller = top; caller; caller = caller.parent) this.addButton(caller, 0, 1);
    for (const frame of this.frames) {
      const share = frame.total / top.total;
      const isBeneath = frame.depth > top.depth && this.buttons.has(frame.parent);
      if (isBeneath && share >= THINNEST_SHARE) {
        this.addButton(frame, (frame.start - top.start) / top.total, share);
      }
    }
    const deepest = [...this.buttons.keys()].reduce((depth, frame) => Math.max(depth, frame.depth), 0);
    fill(this.graph, [...this.buttons.values()]).style.height = `${(deepest + 1) * FRAME_HEIGHT_PX}px`;
    this.select(top);
    this.highlight();
  }

  addButton(frame, left, width) {
    const shortLabel = frame.label.replace(/^[^!]*!(?!0x)/, "");
    const element = el("button.frame", {
      type: "button", tabindex: -1, title: this.describe(frame), "aria-label": this.describe(frame),
      style: { left: `${100 * left}%`, width: `${100 * width}%`, top: `${frame.depth * FRAME_HEIGHT_PX}px` },
      onclick: () => this.focus(frame, true),
      onfocus: () => this.select(frame),
      onmouseenter: () => fill(this.status, this.describe(frame)),
      onkeydown: event => this.press(event, frame),
    }, width > 0.02 && shortLabel);
    element.style.setProperty("--file-hue", this.hueOf(frame));
    element.classList.toggle("caller", frame.depth < this.top.depth);
    element.classList.toggle("culprit", Boolean(frame.isCulprit));
    this.buttons.set(frame, element);
  }

  hueOf(frame) {
    const [file] = frame.label.split("!"), hues = this.hueOfFile;
    if (frame === this.root) return FILE_HUES[0];
    if (!hues.has(file)) hues.set(file, FILE_HUES[hues.size % FILE_HUES.length]);
    return hues.get(file);
  }

  describe({ label, total, isCulprit }) {
    const share = percent(total / this.root.total);
    return `${label}${isCulprit ? " (the culprit)" : ""}: ${this.describeAmount(total)}, ${share}`;
  }

  // One frame at a time is a stop for the Tab key.
  select(frame) {
    if (this.buttons.has(this.selected)) this.buttons.get(this.selected).tabIndex = -1;
    this.selected = frame;
    this.buttons.get(frame).tabIndex = 0;
    fill(this.status, this.describe(frame));
  }

  focus(frame, zooms = false) {
    if (!frame) return;
    if (zooms || !this.buttons.has(frame)) this.zoom(frame);
    this.buttons.get(frame).focus();
  }

  press(event, frame) {
    const row = [...this.buttons.keys()].filter(other => other.depth === frame.depth)
      .sort((a, b) => a.start - b.start);
    const moves = {
      ArrowUp: () => this.focus(frame.parent),
      ArrowDown: () => this.focus(frame.children.find(child => this.buttons.has(child))),
      ArrowLeft: () => this.focus(row[row.indexOf(frame) - 1]),
      ArrowRight: () => this.focus(row[row.indexOf(frame) + 1]),
      Escape: this.top !== this.root && (() => {
        this.zoom(this.root);
        this.focus(this.buttons.has(frame) ? frame : this.root);
      }),
    };
    if (!moves[event.key]) return;
    event.preventDefault();
    moves[event.key]();
  }

  // A match beneath another adds no time of its own.
  search() {
    const wanted = this.field.value.trim().toLowerCase();
    let total = 0;
    this.widestMatch = null;
    for (const frame of this.frames.slice(1)) {
      frame.matches = wanted !== "" && frame.label.toLowerCase().includes(wanted);
      frame.isCovered = frame.parent.matches || frame.parent.isCovered;
      if (!frame.matches || frame.isCovered) continue;
      total += frame.total;
      if (!this.widestMatch || frame.total > this.widestMatch.total) this.widestMatch = frame;
    }
    const summary = total ? `${percent(total / this.root.total)} matches` : "Nothing matches";
    fill(this.found, wanted && summary);
    this.highlight();
  }

  highlight() {
    for (const [frame, element] of this.buttons) element.classList.toggle("match", Boolean(frame.matches));
  }
}
