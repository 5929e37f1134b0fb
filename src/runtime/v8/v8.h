/*
 * JavaScript in Node. V8 keeps all its frames on the native stack, so the snapshot has all that must be copied at the
 * sample. step.h unwinds them, merge.h names them, and evidence.h tells how a name is kept from being wrong.
 */
#pragma once

#include "runtime/runtime.h"

extern const struct runtime v8_runtime;
