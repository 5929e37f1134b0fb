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
const NATIVE_HUE = 14;
const HUE_RANGE = 30;

/** @type {Record<string, number>} */
const LANGUAGE_HUES = { Python: 56, Java: 328, JavaScript: 186 };
/** A language's boxes have a contrasting lower edge, which tells them from native code without colour vision. */
const EDGE_HEIGHT = 2;

/**
 * Native code gets a warm hue, the kernel green, and waits blue. A frame that is not a function gets null (grey).
 * @param {string} name
 */
function hueOf(name) {
  let hash = 0;
  for (let index = 0; index < name.length; index++) hash = (hash * 31 + name.charCodeAt(index)) % 997;
  if (name.endsWith("_[k]")) return KERNEL_HUE + (hash % HUE_RANGE);
  if (name.startsWith("[waiting") || name.startsWith("[paused")) return WAIT_HUE;
  return name.startsWith("[") ? null : NATIVE_HUE + (hash % HUE_RANGE);
}

/** @param {DrawingStyle} drawing @param {number | null} hue */
function fillOf({ saturation, lightness }, hue) {
  if (hue === null) return `hsl(220 12% ${lightness + (lightness > 50 ? 14 : -8)}%)`;
  const isKernel = hue >= KERNEL_HUE && hue < KERNEL_HUE + HUE_RANGE;
  // In the dark theme, yellow and cyan would be too bright behind white text.
  const isBright = lightness < 50 && (hue === LANGUAGE_HUES.Python || hue === LANGUAGE_HUES.JavaScript);
  return `hsl(${hue} ${isKernel ? saturation / 2.5 : saturation}% ${isBright ? lightness - 7 : lightness}%)`;
}

/** @param {DrawingStyle} drawing @param {string} language */
function edgeOf({ lightness }, language) {
  return `hsl(${LANGUAGE_HUES[language]} 70% ${lightness > 50 ? 38 : 58}%)`;
}

export class FlameGraph {
  /** @param {Report} report */
  constructor(report) {
    this.measure = report.measure;
    this.tree = new CallTree(report.tree);
    this.hues = report.tree.names.map(hueOf);
    const { languages = [], language_indexes = [] } = report.tree;
    /** The language of each node. It is empty or missing for native code. */
    this.languages = language_indexes.map((index) => languages[index]);
    this.shownLanguages = languages.filter((language) => language && this.languages.includes(language));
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
    const language = this.languages[current] ? `${this.languages[current]} · ` : "";
    const self = make("span", "quiet", ` self ${formatWeight(measure, tree.selves[current])} · ${language}`);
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
    if (this.shownLanguages.length) this.drawLegend(drawing);
    const end = Math.min(Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT), this.rows.length);
    for (let depth = Math.floor(scrollTop / ROW_HEIGHT); depth < end; depth++) {
      context.globalAlpha = depth < this.tree.depths[this.zoomed] ? 0.5 : 1;
      for (const box of this.rows[depth]) this.drawBox(drawing, box, depth * ROW_HEIGHT - scrollTop);
    }
  }

  /** @param {DrawingStyle} drawing */
  drawLegend(drawing) {
    const others = { native: NATIVE_HUE + HUE_RANGE / 2, kernel: KERNEL_HUE + HUE_RANGE / 2, waiting: WAIT_HUE };
    const hues = { ...LANGUAGE_HUES, ...others };
    const entries = Object.entries(hues).filter(([name]) => name in others || this.shownLanguages.includes(name));
    const items = entries.map(([name, hue]) => {
      const swatch = make("span", "");
      swatch.style.background = fillOf(drawing, hue);
      if (name in LANGUAGE_HUES) swatch.style.borderBottom = `${EDGE_HEIGHT}px solid ${edgeOf(drawing, name)}`;
      return make("li", "", swatch, name);
    });
    find("#legend").replaceChildren(...items);
  }

  /** @param {DrawingStyle} drawing @param {Box} box @param {number} y */
  drawBox(drawing, { node, x, width }, y) {
    const { context } = drawing;
    const nameIndex = this.tree.nameIndexes[node];
    const language = this.languages[node];
    const ownHue = language ? LANGUAGE_HUES[language] : this.hues[nameIndex];
    const hue = !node ? null : !this.matches ? ownHue : this.matches[nameIndex] ? MATCH_HUE : null;
    const drawnWidth = width > 3 ? width - 1 : width;
    context.fillStyle = fillOf(drawing, hue);
    context.fillRect(x, y, drawnWidth, ROW_HEIGHT - 1);
    if (language && !this.matches) {
      context.fillStyle = edgeOf(drawing, language);
      context.fillRect(x, y + ROW_HEIGHT - 1 - EDGE_HEIGHT, drawnWidth, EDGE_HEIGHT);
    }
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
