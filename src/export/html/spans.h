/* Writes the HTML report's data about spans: the table, the histograms and the explanations. See `Span` in data.js. */
#pragma once

#include "base/json.h"
#include "export/html/latency.h"

/*
 * Writes the array "spans". The table and the histograms come from `pass.query`, and the caller leaves `pass.bins`
 * NULL. Explanations come from `user_query`, the query as the user gave it, which also receives the notices. `full`
 * lifts the limits on the numbers of rows, histograms and explanations.
 */
struct error *write_page_spans(struct json *json, struct query *user_query, struct latency_pass pass, bool full);
