/* Describes to the user the events that were lost while recording. */
#pragma once

#include "base/array.h"
#include "model/session.h"

/*
 * Returns a line for each kind of loss that occurred, with its consequence and a remedy. The caller frees the lines
 * with strings_free().
 */
ARRAY(char *) describe_losses(const struct session *session);

/*
 * Returns a new string such as "nothing lost" or "12 lost". If some losses could not be counted, it is "some lost" or
 * "more than 12 lost".
 */
char *summarize_losses(const struct session *session);
