/* All the commands of spperf. */
#pragma once

#include "cli/command.h"

/* Returns the commands in the order in which the help lists them, and NULL after the last. */
const struct command *command_at(size_t index);

/* Returns NULL if no command has that name. */
const struct command *command_find(const char *name);

/* Returns the usage error for a name that is not a command, with a suggestion if a command is similar. */
struct error *command_unknown(const char *name);
