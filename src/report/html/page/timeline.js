// Things that happened, as dots: when they began, against how long they took.
/* global button, canvasPlot, clock, colour, duration, el, fill, logScale, themedAxis, uPlot */
/* exported Timeline */

const DOT_RADIUS_PX = 4, REACH_PX = 16, CROWD = 2000;

class Timeline {
  // Items have a time and an elapsed, both in ms. The settings say how to colour, describe and open
  // one, and onZoom is told the range that is in view.
  constructor(items, settings) {
    Object.assign(this, settings, { items });
    const first = items.reduce((time, item) => Math.min(time, item.time), Infinity);
    const last = items.reduce((time, item) => Math.max(time, item.time), 0);
    const margin = Math.max((last - first) / 30, 1000);
    this.whole = { min: first - margin, max: last + margin };
    const holder = el("div.timeline", { role: "img", "aria-label": "A timeline of what is listed below" });
    this.status = el("p.status");
    this.reset = button("Whole time", () => this.plot.setScale("x", this.whole));
    this.plot = canvasPlot(holder, this.plotSettings(), [[first, last], [null, null]]);
    this.plot.over.addEventListener("pointerdown", event => { this.pressedAt = event.clientX; });
    this.plot.over.addEventListener("pointerup", event => {
      const item = Math.abs(event.clientX - this.pressedAt) < 4 && this.nearest(event);
      if (item && this.open) this.open(item);
    });
    this.plot.over.addEventListener("pointermove", event => this.point(this.nearest(event)));
    this.point(null);
    this.element = el("div", holder, el("div.controls", button("Zoom in", () => this.move(0.25, -0.25)),
      button("Earlier", () => this.move(-0.5, -0.5)), button("Later", () => this.move(0.5, 0.5)),
      this.reset, this.status));
  }

  plotSettings() {
    const { low, high } = logScale(this.items.map(item => item.elapsed));
    return {
      height: 240,
      ms: 1,
      tzDate: time => uPlot.tzDate(new Date(time), "Etc/UTC"),
      cursor: { y: false, points: { show: false }, drag: { dist: 4 } },
      scales: {
        // uPlot asks for the data's own range at first, and on a double click.
        x: { range: (plot, min, max) => min === plot.data[0][0] ? Object.values(this.whole) : [min, max] },
        y: { distr: 3, range: [10 ** low / 1.3, 1.3 * 10 ** high] },
      },
      series: [{}, { paths: () => null, points: { show: false } }],
      axes: [
        themedAxis({
          size: 44,
          space: (plot, axis, min, max, width) => Math.max(85, width / 8),
          values: (plot, ticks) => this.tickLabels(ticks),
        }),
        themedAxis({
          size: 60,
          splits: () => Array.from({ length: high - low + 1 }, (_, i) => 10 ** (low + i)),
          filter: (plot, ticks) => ticks,
          values: (plot, ticks) => ticks.map(ms => duration(ms).replace(".0", "")),
        }),
      ],
      hooks: { draw: [plot => this.draw(plot)], setScale: [(plot, key) => key === "x" && this.zoomed(plot)] },
    };
  }

  tickLabels(ticks) {
    const step = ticks[1] - ticks[0], end = step >= 60000 ? 16 : step < 1000 ? 23 : 19;
    const stamps = ticks.map(time => new Date(time).toISOString());
    return stamps.map((stamp, i) => {
      const day = stamp.slice(0, 10);
      return stamp.slice(11, end) + (i && stamps[i - 1].startsWith(day) ? "" : `\n${day}`);
    });
  }

  zoomed({ scales: { x: { min, max } } }) {
    this.reset.disabled = min === this.whole.min && max === this.whole.max;
    if (this.onZoom) this.onZoom(min, max);
  }

  // Moves each end by a share of the width.
  move(start, end) {
    const { min, max } = this.plot.scales.x, width = max - min;
    if (width < 20 && start !== end) return;
    this.plot.setScale("x", { min: min + start * width, max: max + end * width });
  }

  show(items) {
    this.items = items;
    this.plot.redraw(false);
  }

  // Of the dots of one colour that fall on the same spot, only the first is drawn. A crowd is of
  // small squares, which are much quicker to fill.
  draw(plot) {
    const { ctx } = plot, { min, max } = plot.scales.x, layers = new Map();
    const inView = this.items.filter(item => item.time >= min && item.time <= max);
    const isCrowded = inView.length > CROWD, radius = devicePixelRatio * DOT_RADIUS_PX / (isCrowded ? 3 : 1);
    const side = Math.round(2 * radius);
    this.dots = [];
    for (const item of inView) {
      const x = plot.valToPos(item.time, "x", true), y = plot.valToPos(item.elapsed, "y", true);
      const key = this.colourOf(item), spot = Math.round(x / side) << 16 | Math.round(y / side);
      if (!layers.has(key)) layers.set(key, { spots: new Set(), dots: [] });
      const { spots, dots } = layers.get(key);
      if (spots.has(spot)) continue;
      spots.add(spot);
      dots.push({ x, y, item });
    }
    ctx.save();
    ctx.globalAlpha = 0.85;
    for (const [key, { dots }] of [...layers].sort((a, b) => b[1].dots.length - a[1].dots.length)) {
      ctx.fillStyle = colour(key);
      for (const dot of dots) {
        if (isCrowded) {
          ctx.fillRect(Math.round(dot.x - radius), Math.round(dot.y - radius), side, side);
        } else {
          ctx.beginPath();
          ctx.arc(dot.x, dot.y, radius, 0, 2 * Math.PI);
          ctx.fill();
        }
        this.dots.push(dot);
      }
    }
    ctx.restore();
  }

  nearest({ clientX, clientY }) {
    const canvas = this.plot.ctx.canvas.getBoundingClientRect();
    let best = null, reach = REACH_PX;
    for (const { x, y, item } of this.dots) {
      const distance = Math.hypot(canvas.left + x / devicePixelRatio - clientX,
        canvas.top + y / devicePixelRatio - clientY);
      if (distance < reach) [best, reach] = [item, distance];
    }
    return best;
  }

  point(item) {
    this.plot.over.style.cursor = item && this.open ? "pointer" : "";
    fill(this.status, item ? `${clock(item.time)}: ${this.describe(item)}` : "Drag to zoom. Times are UTC.");
  }
}
