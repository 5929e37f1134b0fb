// The flame graph. Its canvas covers only the rows in view, and boxes too narrow to see are never laid out.
import { formatShare, formatWeight } from "./data.js";
import { clamp, find, make } from "./dom.js";
import { CallTree } from "./tree.js";

/** @import { Report, Weights } from "./data.js" */
/** @typedef {{node: number, x: number, width: number}} Box */

/**
 * @typedef {object} DrawingStyle
 * @property {CanvasRenderingContext2D} context
 * @property {string} textColour
 * @property {number} columnWidth
 * @property {number} saturation
 * @property {number} lightness
 */

const ROW_HEIGHT = 22;
const LEAST_WIDTH = 0.5;
const TEXT_INSET = 5;
const KERNEL_HUE = 145;
const WAIT_HUE = 212;
const MATCH_HUE = 280;

/**
 * Application code gets a warm hue, the kernel green, and waits blue. A frame that is not a function gets null (grey).
 * @param {string} name
 */
function hueOf(name) {
  let hash = 0;
  for (let index = 0; index < name.length; index++) hash = (hash * 31 + name.charCodeAt(index)) % 997;
  if (name.endsWith("_[k]")) return KERNEL_HUE + (hash % 30);
  if (name.startsWith("[waiting")) return WAIT_HUE;
  return name.startsWith("[") ? null : 14 + (hash % 30);
}

export class FlameGraph {
  /** @param {Report} report */
  constructor(report) {
    this.measure = report.measure;
    this.tree = new CallTree(report.tree);
    this.hues = report.tree.names.map(hueOf);
    this.element = find("#flame");
    this.canvas = /** @type {HTMLCanvasElement} */ (find("#flame canvas"));
    /** @type {Box[][]} The boxes of each depth. */
    this.rows = [];
    /** @type {boolean[] | null} Whether each name matches the search, or null without a search. */
    this.matches = null;
    /** `zoomed` is the node that fills the width, and `current` is the node under the pointer or the keyboard focus. */
    this.zoomed = 0;
    this.current = 0;

    this.canvas.addEventListener("pointermove", (event) => this.highlight(this.nodeAt(event) ?? this.zoomed));
    this.canvas.addEventListener("pointerleave", () => this.highlight(this.zoomed));
    this.canvas.addEventListener("click", (event) => this.zoom(this.nodeAt(event) ?? this.zoomed));
    this.element.addEventListener("keydown", (event) => this.handleKey(event));
    this.element.addEventListener("scroll", () => this.draw());
    find("#unzoom").addEventListener("click", () => this.zoom(0));
    window.addEventListener("resize", () => this.layOut());
  }

  /** Shows the sum of these profiles. @param {Weights[]} parts */
  show(parts) {
    this.tree.weigh(parts);
    let node = this.zoomed;
    while (node && !this.tree.totals[node]) node = this.tree.parents[node];
    this.countMatches();
    this.zoom(node);
  }

  /** @param {number} node */
  zoom(node) {
    this.zoomed = this.current = node;
    find("#unzoom").toggleAttribute("disabled", node === 0);
    this.describe();
    this.layOut();
  }

  /** @param {number} node */
  highlight(node) {
    if (node === this.current) return;
    this.current = node;
    this.describe();
    this.draw();
  }

  /** @param {string} text */
  search(text) {
    const wanted = text.trim().toLowerCase();
    this.matches = wanted ? this.tree.names.map((name) => name.toLowerCase().includes(wanted)) : null;
    this.countMatches();
    this.draw();
  }

  countMatches() {
    const { tree, matches } = this;
    find("#matches").textContent = matches ? `${formatShare(tree.weightOf(matches), tree.totals[0])} matches` : "";
  }

  describe() {
    const { tree, current, measure } = this;
    if (!tree.totals[0]) {
      find("#detail").replaceChildren(make("span", "quiet", "Nothing was sampled here."));
      return;
    }
    const share = formatShare(tree.totals[current], tree.totals[0]);
    const total = `${formatWeight(measure, tree.totals[current])} (${share})`;
    const self = make("span", "quiet", ` self ${formatWeight(measure, tree.selves[current])} · `);
    find("#detail").replaceChildren(make("b", "", total), self, make("code", "", tree.name(current)));
    this.canvas.title = tree.name(current);
  }

  /** @param {MouseEvent} event */
  nodeAt(event) {
    const row = this.rows[Math.floor((event.offsetY + this.element.scrollTop) / ROW_HEIGHT)];
    return row?.find((box) => box.x <= event.offsetX && event.offsetX < box.x + box.width)?.node;
  }

  /** @param {KeyboardEvent} event */
  handleKey(event) {
    const { tree, current } = this;
    const siblings = current ? tree.children(tree.parents[current]) : [];
    const moves = {
      ArrowUp: tree.parents[current],
      ArrowDown: tree.children(current)[0] ?? current,
      ArrowLeft: siblings[siblings.indexOf(current) - 1] ?? current,
      ArrowRight: siblings[siblings.indexOf(current) + 1] ?? current,
    };
    const node = { ...moves, Enter: current, Escape: 0 }[event.key];
    if (node === undefined) return;
    event.preventDefault();
    const leavesZoom = node !== this.zoomed && tree.depths[node] <= tree.depths[this.zoomed];
    if (event.key in moves && !leavesZoom) this.highlight(node);
    else this.zoom(node);
    const top = tree.depths[node] * ROW_HEIGHT;
    this.element.scrollTop = clamp(this.element.scrollTop, top + ROW_HEIGHT - this.element.clientHeight, top);
  }

  layOut() {
    const { tree, zoomed } = this;
    find("#flame-rows").style.height = `${tree.totals[0] ? (tree.depth + 1) * ROW_HEIGHT : 0}px`;
    const width = this.element.clientWidth;
    const scale = width / tree.totals[zoomed];
    this.rows = [];
    for (let node = zoomed, depth = tree.depths[zoomed]; depth >= 0; depth--, node = tree.parents[node]) {
      this.rows[depth] = [{ node, x: 0, width }];
    }
    for (let above = this.rows[tree.depths[zoomed]]; above.length; this.rows.push(above)) {
      above = above.flatMap((parent) => {
        let x = parent.x;
        return tree.children(parent.node, LEAST_WIDTH / scale).map((node) => {
          const box = { node, x, width: tree.totals[node] * scale };
          x += box.width;
          return box;
        });
      });
    }
    this.draw();
  }

  draw() {
    const { clientWidth, clientHeight, scrollTop } = this.element;
    this.canvas.style.height = `${clientHeight}px`;
    this.canvas.width = Math.round(clientWidth * devicePixelRatio);
    this.canvas.height = Math.round(clientHeight * devicePixelRatio);
    const style = getComputedStyle(this.canvas);
    const context = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = `${style.fontSize} ${style.fontFamily}`;
    context.textBaseline = "middle";
    context.strokeStyle = style.color;
    const drawing = {
      context,
      textColour: style.color,
      columnWidth: context.measureText("m").width,
      saturation: Number(style.getPropertyValue("--flame-saturation")),
      lightness: Number(style.getPropertyValue("--flame-lightness")),
    };
    const end = Math.min(Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT), this.rows.length);
    for (let depth = Math.floor(scrollTop / ROW_HEIGHT); depth < end; depth++) {
      context.globalAlpha = depth < this.tree.depths[this.zoomed] ? 0.5 : 1;
      for (const box of this.rows[depth]) this.drawBox(drawing, box, depth * ROW_HEIGHT - scrollTop);
    }
  }

  /** @param {DrawingStyle} drawing @param {Box} box @param {number} y */
  drawBox(drawing, { node, x, width }, y) {
    const { context } = drawing;
    const nameIndex = this.tree.nameIndexes[node];
    const hue = !node ? null : !this.matches ? this.hues[nameIndex] : this.matches[nameIndex] ? MATCH_HUE : null;
    const grey = `hsl(220 12% ${drawing.lightness + (drawing.lightness > 50 ? 14 : -8)}%)`;
    const isKernel = hue !== null && hue >= KERNEL_HUE && hue < WAIT_HUE;
    const saturation = isKernel ? drawing.saturation / 2.5 : drawing.saturation;
    context.fillStyle = hue === null ? grey : `hsl(${hue} ${saturation}% ${drawing.lightness}%)`;
    context.fillRect(x, y, width > 3 ? width - 1 : width, ROW_HEIGHT - 1);
    if (node && node === this.current) context.strokeRect(x + 0.5, y + 0.5, width - 2, ROW_HEIGHT - 2);

    const room = width - 2 * TEXT_INSET;
    const columns = Math.floor(room / drawing.columnWidth);
    if (columns < 3) return;
    const name = this.tree.name(node);
    context.fillStyle = drawing.textColour;
    const label = name.length > columns ? `${name.slice(0, columns - 1)}…` : name;
    context.fillText(label, x + TEXT_INSET, y + ROW_HEIGHT / 2, room);
  }
}
