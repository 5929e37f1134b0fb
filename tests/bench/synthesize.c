/*
 * usage: synthesize FILE SAMPLES SPANS THREADS STACKS
 *
 * Writes a synthetic recording of any size, on which to measure the commands that read recordings.
 * tests/support/synthetic.h describes its contents.
 */
#include <stdio.h>

#include "base/units.h"
#include "tests/support/synthetic.h"

int main(int argc, char **argv)
{
	uint64_t numbers[4] = { 0 };
	for (int i = 0; i < 4; i++) {
		if (argc != 6 || parse_integer(argv[2 + i], 1, UINT32_MAX, &numbers[i])) {
			fprintf(stderr, "usage: %s FILE SAMPLES SPANS THREADS STACKS\n", argv[0]);
			return 2;
		}
	}
	synthetic_write(argv[1],
	                (struct synthetic_size){ numbers[0], numbers[1], (uint32_t)numbers[2], (uint32_t)numbers[3] });
	return 0;
}
