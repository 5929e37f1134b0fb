// The types of the data that html.c embeds in the page, and the functions that format its numbers.

/**
 * A flat list of pairs: a node's index, followed by that node's self weight.
 * @typedef {number[]} Weights
 */

/**
 * One thread on the critical path of a cause.
 * @typedef {object} Hop
 * @property {string} thread Its name and its process id.
 * @property {string} kind
 * @property {boolean} rough Too few samples show what the thread was doing.
 * @property {string[]} stack Root first.
 * @property {string} [runtime_state] Such as "waiting for the GIL".
 * @property {string} [span] The span that it was in, with its tag.
 * @property {string} [call] The call to another server that it waited in, with its tag.
 * @property {string} role How it is related to the hop before it, as in the JSON of `spperf explain`.
 * @property {"queued" | "suspended"} [suspension] No thread was working for the span.
 * @property {string} [last_span] For a wait outside any span: the span that it ran last.
 * @property {string} [object] The file or the peer that it waited on.
 * @property {string} [outside_waker] The process that ended its wait, if that was not recorded.
 * @property {string} [cpu_holder] What had the CPU while it was ready to run.
 * @property {string} [throttled_cgroup]
 */

/**
 * @typedef {object} Cause
 * @property {string} kind
 * @property {number} excess How much more of this cause a slow instance has than a typical instance.
 * @property {number} hits The number of slow instances in which this cause is a notable part of the excess.
 * @property {boolean} rough The excess is estimated from only a few samples.
 * @property {string} [idle_span] The async span that no thread worked for.
 * @property {string[]} stack Root first.
 * @property {Hop[]} path From the instance's own thread to the root cause.
 */

/**
 * @typedef {object} Explanation
 * @property {number} slow_count
 * @property {number} typical_ns
 * @property {number} slow_ns
 * @property {boolean} slow_at_least Some slow instances were still open, so `slow_ns` is a lower bound.
 * @property {boolean} has_typical False if no instance was complete, so that there is nothing to compare with.
 * @property {Report["measure"]} measure The unit of each cause's excess.
 * @property {Cause[]} causes
 * @property {string[]} notes
 */

/**
 * Bin N holds the durations from edge N to just below edge N + 1. One edge is the 95th percentile.
 * @typedef {object} Latency
 * @property {number[]} edges_ns
 * @property {number[]} counts
 * @property {Weights[]} weights For each bin, the profile of the span instances in that bin.
 */

/**
 * The requests or calls with one route, in the processes with one name.
 * @typedef {object} Route
 * @property {string} route
 * @property {string} process
 * @property {number} count
 * @property {number} total_ns
 * @property {number} p50_ns
 * @property {number} p95_ns
 * @property {number} p99_ns
 * @property {number} max_ns
 * @property {string[]} lower_bounds As in a Span.
 */

/**
 * @typedef {object} Span
 * @property {string} name
 * @property {number} count
 * @property {number} total_ns
 * @property {number} self_ns
 * @property {number} p50_ns
 * @property {number} p95_ns
 * @property {number} p99_ns
 * @property {number} max_ns
 * @property {string[]} lower_bounds The names of those of the four figures above that are lower bounds.
 * @property {{length_ns: number, at_least: boolean, start_ns: number, start_unix_ms: number,
 *   tag: string | null, trace_id?: string}[]} slowest
 * @property {Route[]} [routes] Those with the largest totals, of `route_count` in all.
 * @property {number} [route_count]
 * @property {Latency} [latency]
 * @property {Explanation} [explanation]
 * @property {string} [unexplained] Why there is no explanation.
 */

/**
 * Node 0 is the root, and a parent comes before its children.
 * @typedef {object} Tree
 * @property {string[]} names
 * @property {number[]} parents The parent of each node.
 * @property {number[]} name_indexes For each node, the index of its name in `names`.
 * @property {string[]} [languages] The names of the languages, after "" for native code.
 * @property {number[]} [language_indexes] For each node, the index of its language in `languages`.
 * @property {Weights} weights
 */

/**
 * @typedef {object} Report
 * @property {string} title
 * @property {string} origin
 * @property {string} profile
 * @property {"nanoseconds" | "bytes" | "events"} measure
 * @property {number} duration_ns
 * @property {number} samples
 * @property {number} complete_stacks
 * @property {number} threads
 * @property {number} span_count
 * @property {number} lost_events
 * @property {string[]} warnings
 * @property {string[]} notes
 * @property {Tree} tree
 * @property {Span[]} spans
 * @property {string} [explained_span] The name of the span that `spperf explain` chooses, on which the page opens.
 */

/** @param {number} value @param {number} step @param {string[]} units */
function formatScaled(value, step, units) {
  let index = 0;
  for (; value >= 999.5 && index < units.length - 1; index++) value /= step;
  return `${value.toFixed(index === 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2)} ${units[index]}`;
}

/** @param {number} duration_ns */
export function formatDuration(duration_ns) {
  return formatScaled(duration_ns, 1000, ["ns", "µs", "ms", "s"]);
}

/** @param {number} length_ns @param {boolean} isLowerBound */
export function formatLength(length_ns, isLowerBound) {
  return `${isLowerBound ? "at least " : ""}${formatDuration(length_ns)}`;
}

/** @param {number} count */
export function formatCount(count) {
  return count.toLocaleString("en-US");
}

/** @param {number} part @param {number} whole */
export function formatShare(part, whole) {
  return `${(whole ? (100 * part) / whole : 0).toFixed(1)}%`;
}

/** @param {Report["measure"]} measure @param {number} weight */
export function formatWeight(measure, weight) {
  if (measure === "nanoseconds") return formatDuration(weight);
  return measure === "bytes" ? formatScaled(weight, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]) : formatCount(weight);
}
