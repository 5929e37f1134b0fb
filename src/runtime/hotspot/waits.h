/*
 * Tells why a thread waited inside the JVM. It uses neither the symbols of libjvm.so, which may be stripped, nor the
 * thread's state, which has changed by the time that the wait is handled.
 */
#pragma once

#include "runtime/hotspot/vm.h"
#include "runtime/runtime.h"

struct vm_wait {
	/* One of the FRAME_ names of model/language.h, or NULL. */
	const char *state;
	/* The native frame that called into the JVM. */
	size_t caller_index;
	/* The class of the locked object, or NULL. The caller frees it. */
	char *monitor_class;
};

struct vm_wait vm_classify_wait(struct vm *vm, const struct runtime_sample *sample, const struct native_stack *stack);
