// The latency histogram of one span, in which a range of bins is selected by pointer or by keyboard.
import { formatCount, formatDuration, formatShare } from "./data.js";
import { clamp, find, make } from "./dom.js";

/** @import { Latency, Span } from "./data.js" */

const AXIS_LABELS = 6;

/** @param {number[]} counts */
function sumOf(counts) {
  return counts.reduce((sum, count) => sum + count, 0);
}

/** @param {string} text @param {number} position From 0 to 1. */
function labelAt(text, position) {
  const label = make("span", "", text);
  label.style.left = `${100 * position}%`;
  return label;
}

export class Histogram {
  /** @param {(first: number, last: number, description: string) => void} onSelect The range includes both bins. */
  constructor(onSelect) {
    this.onSelect = onSelect;
    this.element = find("#histogram");
    /** @type {Latency} */
    this.latency = { edges_ns: [], counts: [], weights: [] };
    this.firstSlowBin = 0;
    // The selection starts at the bin `anchor` and extends to the bin `head`, which may be on either side of it.
    this.anchor = 0;
    this.head = 0;

    this.element.addEventListener("pointerdown", (event) => {
      this.element.setPointerCapture(event.pointerId);
      this.select(event.shiftKey ? this.anchor : this.binAt(event), this.binAt(event));
    });
    this.element.addEventListener("pointermove", (event) => {
      if (this.element.hasPointerCapture(event.pointerId) && this.binAt(event) !== this.head) {
        this.select(this.anchor, this.binAt(event));
      }
    });
    this.element.addEventListener("keydown", (event) => this.handleKey(event));
    for (const [id] of this.presets()) {
      find(id).addEventListener("click", () => {
        const [first, last] = /** @type {number[]} */ (this.presets().get(id));
        this.select(first, last);
      });
    }
  }

  get lastBin() {
    return this.latency.counts.length - 1;
  }

  get isNarrowed() {
    return Math.abs(this.head - this.anchor) < this.lastBin;
  }

  presets() {
    return new Map([
      ["#range-all", [0, this.lastBin]],
      ["#range-typical", [0, this.firstSlowBin - 1]],
      ["#range-slow", [this.firstSlowBin, this.lastBin]],
    ]);
  }

  /** @param {PointerEvent} event */
  binAt(event) {
    const { left, width } = this.element.getBoundingClientRect();
    return clamp(Math.floor(((event.clientX - left) / width) * (this.lastBin + 1)), 0, this.lastBin);
  }

  /** @param {KeyboardEvent} event */
  handleKey(event) {
    const { counts } = this.latency;
    /** The next bin in this direction that is not empty. @param {number} step */
    const move = (step) => {
      if (!this.isNarrowed && !event.shiftKey) return step > 0 ? 0 : this.lastBin;
      let bin = this.head + step;
      while (counts[bin] === 0) bin += step;
      return clamp(bin, 0, this.lastBin);
    };
    const head = { ArrowLeft: move(-1), ArrowRight: move(1), Home: 0, End: this.lastBin }[event.key];
    if (event.key === "Escape") this.select(0, this.lastBin);
    if (head === undefined) return;
    event.preventDefault();
    this.select(event.shiftKey ? this.anchor : head, head);
  }

  /** @param {Span} span @param {Latency} latency */
  show(span, latency) {
    const { edges_ns, counts } = latency;
    const highest = Math.max(...counts);
    this.latency = latency;
    this.firstSlowBin = Math.max(edges_ns.indexOf(span.p95_ns), 0);
    const bins = counts.map((count, bin) => {
      const bar = make("div", "");
      // Heights use a square-root scale, so that a few slow instances are visible beside thousands of typical ones.
      bar.style.height = count ? `max(3px, ${100 * Math.sqrt(count / highest)}%)` : "0";
      const column = make("div", bin >= this.firstSlowBin && this.firstSlowBin ? "bin slow" : "bin", bar);
      column.title = `${this.describeBins(bin, bin)}: ${formatCount(count)}`;
      return column;
    });
    this.element.replaceChildren(...bins);
    this.label(span);
    this.select(0, this.lastBin);
  }

  /** @param {Span} span */
  label(span) {
    const { edges_ns, counts } = this.latency;
    const steps = Math.min(AXIS_LABELS - 1, counts.length);
    const edges = Array.from({ length: steps + 1 }, (_, step) => Math.round((step * counts.length) / steps));
    const ticks = edges.map((edge) => labelAt(formatDuration(edges_ns[edge]), edge / counts.length));
    find("#axis").replaceChildren(...ticks);

    /** @param {number} time_ns */
    const position = (time_ns) => {
      const bin = clamp(edges_ns.findLastIndex((edge_ns) => edge_ns <= time_ns), 0, this.lastBin);
      return (bin + (time_ns - edges_ns[bin]) / (edges_ns[bin + 1] - edges_ns[bin])) / counts.length;
    };
    const median = labelAt("p50", position(span.p50_ns));
    median.classList.toggle("before", position(span.p95_ns) - position(span.p50_ns) < 0.06);
    find("#marks").replaceChildren(median, labelAt("p95", position(span.p95_ns)));
  }

  /** @param {number} first @param {number} last */
  describeBins(first, last) {
    return `${formatDuration(this.latency.edges_ns[first])} to ${formatDuration(this.latency.edges_ns[last + 1])}`;
  }

  /** @param {number} anchor @param {number} head */
  select(anchor, head) {
    const [first, last] = [Math.min(anchor, head), Math.max(anchor, head)];
    this.anchor = anchor;
    this.head = head;
    this.element.classList.toggle("narrowed", this.isNarrowed);
    [...this.element.children].forEach((column, bin) => column.classList.toggle("chosen", bin >= first && bin <= last));
    for (const [id, [presetFirst, presetLast]] of this.presets()) {
      find(id).ariaPressed = String(first === presetFirst && last === presetLast);
      find(id).hidden = this.firstSlowBin === 0 && id !== "#range-all";
    }

    const all = sumOf(this.latency.counts);
    const chosen = sumOf(this.latency.counts.slice(first, last + 1));
    const lengths = this.describeBins(first, last);
    find("#range").textContent = this.isNarrowed
      ? `${formatCount(chosen)} of ${formatCount(all)} (${formatShare(chosen, all)}) took ${lengths}.`
      : `${formatCount(all)} in all; heights go by the square root. Drag over a range to see what those did.`;
    this.onSelect(first, last, this.isNarrowed ? `, the ${formatCount(chosen)} that took ${lengths}` : "");
  }
}
