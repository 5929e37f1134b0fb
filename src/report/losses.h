/* What a recording lost, in words. */
#pragma once

#include "base/array.h"
#include "model/session.h"

/* One line for each kind of loss that happened, with the option that helps. Free the array with strings_free(). */
ARRAY(char *) describe_losses(const struct session *session);

/* A new string: "nothing lost", "12 lost", or, with losses that could not be counted, "some lost" or "more than 12
 * lost". */
char *summarize_losses(const struct session *session);
