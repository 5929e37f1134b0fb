// Shows why the slow instances of a span were slower than the typical ones.
import { formatCount, formatDuration, formatLength, formatWeight } from "./data.js";
import { find, make } from "./dom.js";

/** @import { Cause, Explanation, Hop, Span } from "./data.js" */

/** How many of a stack's innermost frames are shown while the stack is collapsed. */
const FRAMES_SHOWN = 3;

/** @param {string[]} stack */
function innermostOf(stack) {
  const [leaf = "(no stack)", ...callers] = stack.slice(-FRAMES_SHOWN).reverse();
  return make("code", "", leaf, make("span", "quiet", ...callers.map((name) => ` ← ${name}`)));
}

/**
 * What is known about the end of a hop, beyond its stack.
 * @param {Hop} hop
 */
function remarksOn({ runtime_state, call, role, last_span, object, outside_waker, cpu_holder, throttled_cgroup }) {
  const remarks = [
    call && `in ${call}`,
    role === "likely_taker" && "the request may have been ready only later",
    role === "call" && !outside_waker && "no recorded request is linked to this call",
    role === "transit" && "outside the server's request",
    last_span && `it last ran ${last_span}`,
    object && !runtime_state?.includes(object) && `on ${object}`,
    outside_waker && `woken by ${outside_waker}, which was not recorded`,
    cpu_holder && `${cpu_holder} had the CPU`,
    throttled_cgroup && `the cgroup ${throttled_cgroup} had used up its CPU quota`,
  ];
  return remarks.flatMap((remark) => (remark ? [make("span", "holder", remark)] : []));
}

/** @param {Hop} hop */
function introOf({ thread, kind, runtime_state, rough, span, role, call, suspension }) {
  if (role === "call" || role === "transit") return `→ the reply to ${span}`;
  if (suspension) return `→ ${thread}: ${span} ${call ? "waited" : `was ${suspension}`}`;
  return `→ ${thread}: ${rough ? "probably " : ""}${runtime_state ?? kind}${span ? `, in span ${span}` : ""}`;
}

/** @param {Cause} cause */
function callPathOf({ stack, path, idle_span }) {
  const idle = ["no thread was working for ", make("code", "", path[0].span ?? idle_span ?? "")];
  const state = path[0].runtime_state ? `${path[0].runtime_state} in ` : "";
  const own = idle_span === undefined ? [state, innermostOf(stack)] : idle;
  const summary = make("summary", "", ...own, ...remarksOn(path[0]));
  const details = make("details", "", summary, make("p", "", make("code", "", stack.join(" → "))));
  for (const hop of path.slice(1)) {
    const intro = make("span", "holder", introOf(hop));
    const hasStack = !hop.suspension && hop.role !== "call" && hop.role !== "transit";
    summary.append(make("span", "hop", intro, ...(hasStack ? [innermostOf(hop.stack)] : []), ...remarksOn(hop)));
    if (hasStack) details.append(make("p", "", `${hop.thread} in `, make("code", "", hop.stack.join(" → "))));
  }
  return details;
}

/** @param {Cause} cause @param {Explanation} explanation */
function makeCause(cause, { measure, slow_count, slow_ns, typical_ns, causes }) {
  const bar = make("div", "");
  const whole = Math.max(measure === "nanoseconds" ? slow_ns - typical_ns : 0, causes[0].excess);
  bar.style.width = `${(100 * cause.excess) / whole}%`;
  const item = make(
    "li",
    "",
    make("span", "excess", `${cause.rough ? "≈" : "+"}${formatWeight(measure, cause.excess)}`),
    make("div", "share", bar),
    make("span", "kind", cause.kind),
    callPathOf(cause),
    make("span", "hits quiet", `in ${formatCount(cause.hits)} of ${formatCount(slow_count)}`),
  );
  item.dataset.kind = cause.kind;
  return item;
}

/** @param {Explanation} explanation */
function verdictOf({ slow_count, slow_ns, slow_at_least, has_typical, typical_ns, causes }) {
  const slow = slow_count === 1 ? "The slowest" : `On average, the slowest ${formatCount(slow_count)}`;
  const typical = has_typical ? `, and a typical one ${formatDuration(typical_ns)}` : "";
  const intro = has_typical ? "The difference went to:" : "The time went to:";
  const next = causes.length ? intro : "The recording does not show why.";
  return `${slow} took ${formatLength(slow_ns, slow_at_least)}${typical}. ${next}`;
}

/** A moment in the browser's time zone: its date, its time with milliseconds, and the zone. @param {number} unix_ms */
function localTimeOf(unix_ms) {
  const offset = -new Date(unix_ms).getTimezoneOffset();
  const [date, time] = new Date(unix_ms + offset * 60_000).toISOString().slice(0, -1).split("T");
  const hoursAndMinutes = new Date(Math.abs(offset) * 60_000).toISOString().slice(11, 16);
  return { date, time, zone: offset ? `UTC${offset < 0 ? "-" : "+"}${hoursAndMinutes}` : "UTC" };
}

/** Gives the date and the zone once, unless the instances differ in them. @param {Span["slowest"]} slowest */
function describeSlowest(slowest) {
  const times = slowest.map(({ start_unix_ms }) => localTimeOf(start_unix_ms));
  const isOneDay = times.every(({ date, zone }) => date === times[0].date && zone === times[0].zone);
  const instances = slowest.map(({ length_ns, at_least, start_ns, tag, trace_id }, index) => {
    const seconds = Math.floor(start_ns / 1e6) / 1e3;
    const { date, time, zone } = times[index];
    const when = `${seconds.toFixed(3)} s, ${isOneDay ? time : `${date} ${time} ${zone}`}`;
    const details = [tag, trace_id && `trace ${trace_id}`].filter(Boolean).join(", ");
    return `${formatLength(length_ns, at_least)} at ${when}${details ? ` (${details})` : ""}`;
  });
  const legend = isOneDay ? `. Times of day are on ${times[0].date}, in ${times[0].zone}.` : "";
  return `Slowest: ${instances.join(" · ")}${legend}`;
}

/** @param {Span} span */
export function showExplanation({ explanation, unexplained = "", slowest }) {
  const remarks = [...(explanation?.notes ?? []), ...(slowest.length ? [describeSlowest(slowest)] : [])];
  find("#verdict").textContent = explanation ? verdictOf(explanation) : unexplained;
  find("#causes").replaceChildren(...(explanation?.causes.map((cause) => makeCause(cause, explanation)) ?? []));
  find("#remarks").replaceChildren(...remarks.map((remark) => make("p", "", remark)));
}
