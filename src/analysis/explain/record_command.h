/* Suggests how to record a process that ended a wait and was not among the targets. */
#pragma once

#include "analysis/explain/explanation.h"

/* Returns the command as a new string, or NULL unless the cause's path ends at such a process whose pid is known. */
char *record_command_for(const struct catalog *catalog, const struct session *session, const struct cause *cause);
