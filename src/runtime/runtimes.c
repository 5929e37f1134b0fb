#include "runtime/runtime.h"

#include "runtime/hotspot/hotspot.h"
#include "runtime/python/python.h"
#include "runtime/v8/v8.h"

const struct runtime *const supported_runtimes[] = {
	&hotspot_runtime,
	&python_runtime,
	&v8_runtime,
	NULL,
};

enum language runtimes_recognize(const void *runtimes, const struct binary *binary)
{
	if (!binary_is_native(binary))
		return LANGUAGE_NONE;
	struct exports exports = exports_of(binary);
	for (const struct runtime *const *runtime = runtimes; *runtime; runtime++)
		if ((*runtime)->recognizes(binary, &exports))
			return (*runtime)->language;
	return LANGUAGE_NONE;
}
