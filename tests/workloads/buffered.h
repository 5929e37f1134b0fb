/*
 * A thread sends its first span markers to the recorder one by one, and only later collects them in a buffer. A
 * workload includes this file to skip that first phase, so that a test covers the buffered markers.
 */
#pragma once

#include <spperf.h>

#include "workload.h"

/*
 * Returns once the recorder has allowed this thread to use a buffer, or nothing is recording. Until then it sends
 * records of a kind that recorders ignore.
 */
static inline void await_buffer(void)
{
#ifdef SPPERF_THREAD_BUFFERS
	const struct spperf_v2_thread *thread = spperf_v2_this_thread(spperf_v2_module.process);
	while (SPPERF_ACTIVE() && spperf_v2_answer(&thread->clock) <= SPPERF_V2_NO_CLOCK) {
		spperf_v2_emit(SPPERF_V2_KIND_MASK, NULL, NULL, 0);
		if (thread->sent_directly >= SPPERF_V2_FIRST_RECORDS ||
		    !spperf_v2_answer(&spperf_v2_module.process->recorder))
			sleep_us(1000);
	}
#endif
}
