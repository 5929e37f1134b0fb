/* A thread's first markers go to the recorder one by one. This is for tests of those that pass through its buffer. */
#pragma once

#include <spperf.h>

#include "workload.h"

/* Sends records of a kind that recorders skip, until this thread has been allowed a buffer or nothing records. */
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
