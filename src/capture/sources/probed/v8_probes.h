/*
 * V8 has no USDT probes. This module finds the instructions at which its garbage collections begin and end, and
 * describes them as if they were such probes, so that a span rule can use them.
 */
#pragma once

#include "binary/elf/usdt.h"

/* The names of the probes. The argument of the first is a value of V8's enum GarbageCollector. */
#define V8_PROVIDER "v8"
#define V8_GC_BEGIN "gc__begin"
#define V8_GC_END "gc__end"

/*
 * Appends the probes if the binary contains V8. They have no file offsets, and their strings are constants. Fails, and
 * appends nothing, if this build of V8 cannot be probed.
 */
struct error *v8_add_probes(const struct binary *binary, ARRAY(struct usdt_probe) *probes);
