// The table of spans, in which the user can sort by any column and choose a span.
import { formatCount, formatDuration } from "./data.js";
import { find, make } from "./dom.js";

/** @import { Span } from "./data.js" */

const COLUMNS = /** @type {const} */ ([
  ["Name", "name"],
  ["Count", "count"],
  ["Total", "total_ns"],
  ["Self", "self_ns"],
  ["p50", "p50_ns"],
  ["p95", "p95_ns"],
  ["p99", "p99_ns"],
  ["Max", "max_ns"],
]);

export class SpanTable {
  /** @param {Span[]} spans @param {(span: Span) => void} onChoose */
  constructor(spans, onChoose) {
    this.body = find("#spans tbody");
    this.rows = new Map(spans.map((span) => [span, SpanTable.makeRow(span, onChoose)]));
    this.headings = COLUMNS.map(([label], column) => {
      const heading = make("th", "", make("button", "", label));
      heading.addEventListener("click", () => this.sort(column));
      return heading;
    });
    find("#spans thead tr").append(...this.headings);
    this.sort(COLUMNS.findIndex(([, key]) => key === "total_ns"));
    this.body.addEventListener("keydown", (event) => {
      const row = document.activeElement?.closest("tr");
      const next = { ArrowDown: row?.nextElementSibling, ArrowUp: row?.previousElementSibling }[event.key];
      if (!next) return;
      event.preventDefault();
      next.querySelector("button")?.click();
    });
  }

  /** @param {Span} span @param {(span: Span) => void} onChoose */
  static makeRow(span, onChoose) {
    const button = make("button", "", span.name || "(unnamed)");
    button.title = span.name;
    const row = make("tr", "", make("th", "", button));
    for (const [, key] of COLUMNS) {
      if (key === "name") continue;
      const isLowerBound = span.lower_bounds.includes(key);
      const cell = make("td", "", isLowerBound ? "≥" : "", (key === "count" ? formatCount : formatDuration)(span[key]));
      if (isLowerBound) cell.title = "At least: the instance's begin or end lies outside the selected time.";
      row.append(cell);
    }
    row.addEventListener("click", () => {
      onChoose(span);
      button.focus();
    });
    return row;
  }

  /** @param {number} column */
  sort(column) {
    const key = COLUMNS[column][1];
    const before = this.headings[column].ariaSort;
    const ascending = before ? before === "descending" : key === "name";
    this.headings.forEach((heading, index) => {
      heading.ariaSort = index !== column ? null : ascending ? "ascending" : "descending";
    });
    const sorted = [...this.rows].sort(([left], [right]) => {
      const order = key === "name" ? left.name.localeCompare(right.name) : left[key] - right[key];
      return ascending ? order : -order;
    });
    this.body.replaceChildren(...sorted.map(([, row]) => row));
  }

  /** Highlights the chosen row, and makes only one row reachable with Tab. @param {Span | null} chosen */
  mark(chosen) {
    for (const [span, row] of this.rows) {
      const button = /** @type {HTMLElement} */ (row.querySelector("button"));
      row.classList.toggle("chosen", span === chosen);
      button.ariaPressed = String(span === chosen);
      button.tabIndex = (chosen ? span === chosen : row === this.body.firstElementChild) ? 0 : -1;
    }
  }
}
