/* What the kernel lets this process do. */
#pragma once

#include <stdbool.h>

/* It has CAP_SYS_ADMIN. */
bool is_administrator(void);

/* It may load tracing programs, and watch every CPU. */
bool may_trace(void);

/* A new string that lists what else it would need to read every target's files and the kernel's names; or NULL. */
char *lacking_capabilities(void);
