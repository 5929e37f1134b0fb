/* Says why the flight recorder wrote a dump, when it announces the dump and in `spperf info`. */
#pragma once

#include "base/json.h"
#include "model/dump_cause.h"
#include "model/session.h"

/* Returns a new string such as "because 'request' took 212 ms" or "on SIGUSR1". */
char *describe_dump_cause(const struct dump_cause *cause);

/*
 * For a dump that a trigger caused, returns a new string that gives the trigger's limit, and says where in the
 * recording the slow span is.
 */
char *describe_slow_span(const struct slow_span *span, const struct session *session);

/* Writes one object, as an element of an array. */
void write_dump_cause_json(struct json *json, const struct dump_cause *cause, const struct session *session);
