/*
 * libspperf: the markers of spperf.h as ordinary functions, for languages that cannot use its macros. A function does
 * not know the file and line of its caller, so these records have no source location.
 */

#include <spperf.h>

#if !SPPERF_ENABLED
#error "libspperf is for 64-bit Linux on x86 or Arm"
#endif

static void emit(unsigned kind, uint64_t value)
{
	if (SPPERF_ACTIVE())
		spperf_v2_emit(kind, NULL, NULL, value);
}

static void emit_named(unsigned kind, const char *name, uint64_t value, const char *tag)
{
	if (SPPERF_ACTIVE())
		spperf_v2_emit_text(kind | SPPERF_V2_COPIED_NAME, NULL, name, value, tag);
}

int spperf_active(void)
{
	return SPPERF_ACTIVE();
}

void spperf_begin(const char *name)
{
	emit_named(SPPERF_V2_BEGIN, name, 0, NULL);
}

void spperf_begin_tag(const char *name, const char *tag)
{
	emit_named(SPPERF_V2_BEGIN, name, 0, tag);
}

void spperf_begin_named(const char *text, size_t length)
{
	if (SPPERF_ACTIVE())
		spperf_v2_begin_named(NULL, text, length);
}

void spperf_end(void)
{
	emit(SPPERF_V2_END, 0);
}

void spperf_async_begin(const char *name, uint64_t id)
{
	emit_named(SPPERF_V2_ASYNC_BEGIN, name, id, NULL);
}

void spperf_async_end(uint64_t id)
{
	emit(SPPERF_V2_ASYNC_END, id);
}

void spperf_async_resume(uint64_t id)
{
	emit(SPPERF_V2_ASYNC_RESUME, id);
}

void spperf_async_suspend(uint64_t id)
{
	emit(SPPERF_V2_ASYNC_SUSPEND, id);
}

void spperf_mark(const char *name)
{
	emit_named(SPPERF_V2_MARK, name, 0, NULL);
}

void spperf_frame(void)
{
	emit(SPPERF_V2_FRAME, 0);
}

void spperf_counter(const char *name, double value)
{
	emit_named(SPPERF_V2_COUNTER, name, spperf_v2_bits(value), NULL);
}

void spperf_thread_name(const char *name)
{
	spperf_v2_name_thread(name);
}

/*
 * Code that is built with -finstrument-functions calls these two at the entry and the exit of each function. The
 * recorder names each span after the function's symbol.
 */
void __cyg_profile_func_enter(void *function, void *caller);
void __cyg_profile_func_exit(void *function, void *caller);

void __cyg_profile_func_enter(void *function, __attribute__((unused)) void *caller)
{
	if (SPPERF_ACTIVE())
		spperf_v2_emit(SPPERF_V2_CALL, function, NULL, 0);
}

void __cyg_profile_func_exit(void *function, __attribute__((unused)) void *caller)
{
	if (SPPERF_ACTIVE())
		spperf_v2_emit(SPPERF_V2_RETURN, function, NULL, 0);
}
