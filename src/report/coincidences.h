/* The part of `spperf explain` that says what else went on during the slow instances, as text and as JSON. */
#pragma once

#include "analysis/explain/explanation.h"
#include "base/json.h"
#include "report/printer.h"

/* Prints nothing if nothing was found. */
void coincidences_print_text(const struct printer *printer, const struct catalog *catalog,
                             const struct explanation *explanation);

/* Writes the arrays `other_threads`, `counters` and `marks` into the object that is open. */
void coincidences_write_json(struct json *json, const struct catalog *catalog, const struct explanation *explanation);
