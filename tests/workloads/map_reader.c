/*
 * usage: map_reader [MILLISECONDS]
 *
 * Makes the kernel drop samples. It spends half of its CPU time reading a large value from a BPF map, during which the
 * kernel does not run the BPF program that takes samples. It spends the other half in compute(). The argument is the
 * total CPU time, 1,000 ms by default.
 */
#include <linux/bpf.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "workload.h"

static char value[1 << 20];

FRAME void compute(uint64_t duration_us)
{
	spin_us(duration_us);
}

int main(int argument_count, char **arguments)
{
	union bpf_attr map = { .map_type = BPF_MAP_TYPE_ARRAY,
		               .key_size = sizeof(uint32_t),
		               .value_size = sizeof(value),
		               .max_entries = 1 };
	uint32_t key = 0;
	union bpf_attr lookup = { .key = (uintptr_t)&key, .value = (uintptr_t)value };
	lookup.map_fd = (uint32_t)syscall(SYS_bpf, BPF_MAP_CREATE, &map, sizeof(map));
	uint64_t end_us = (argument_count > 1 ? strtoull(arguments[1], NULL, 10) : 1000) * 1000;
	for (uint64_t start_us; (start_us = clock_us(CLOCK_THREAD_CPUTIME_ID)) < end_us;) {
		if (syscall(SYS_bpf, BPF_MAP_LOOKUP_ELEM, &lookup, sizeof(lookup)) != 0) {
			perror("cannot read a BPF map");
			return 1;
		}
		compute(clock_us(CLOCK_THREAD_CPUTIME_ID) - start_us);
	}
	return 0;
}
