/*
 * Represents every program that was built with the first released spperf.h. It implements version 1 of
 * docs/span-protocol.md with literal numbers, without the header, and writes a fixed sequence of records. It takes no
 * arguments.
 *
 * Every later spperf must be able to record this program, so never change it to match a change in the recorder.
 */
#include <stdlib.h>
#include <string.h>

#include "workload.h"

#ifdef __x86_64__
#define ARGUMENTS "8@%rdi 8@%rsi"
#else
#define ARGUMENTS "8@x0 8@x1"
#endif

#define PROBE(name, offset)                                                                                            \
	"990: nop\n.pushsection .note.stapsdt,\"\",%note\n.balign 4\n.4byte 8, 992f-991f, 3\n.asciz \"stapsdt\"\n"     \
	"991: .8byte 990b, 0, module+" offset "\n.asciz \"spperf\", \"" name "\", \"" ARGUMENTS "\"\n"                 \
	"992: .balign 4\n.popsection\n"

/* clang-format off */
__asm__(".pushsection .text\n.balign 4\nfire:\n" PROBE("batch_v1", "0") PROBE("batch_v1_tsc", "2") "ret\n"
	PROBE("ready_v1", "24") ".rept 63\nnop\n.endr\n.popsection");
/* clang-format on */

volatile uint16_t module[12 + 64] __attribute__((section(".probes"), aligned(65536)));

static struct {
	uint64_t claimed_at, handed_over, published, reserved, others[4];
	uint64_t words[4096];
} buffer = { 1, 4090, 4090, 4090, { 0 }, { 0 } };

void fire(void *thread_buffer, volatile void *module_state);

static void put(uint64_t top, uint64_t place, const uint64_t *body, uint64_t count)
{
	uint64_t record[8] = { top << 56 | (2 + count) << 48 | place, clock_us(CLOCK_MONOTONIC) * 1000 };
	memcpy(record + 2, body, 8 * count);
	for (uint64_t i = 0; i < 2 + count; i++)
		buffer.words[(buffer.reserved + i) % 4096] = record[i];
	buffer.published = buffer.reserved += (top == 0x45 ? 0 : 1UL << 32) + 2 + count;
}

#define PUT(top, place, ...)                                                                                           \
	put(top, (uint64_t)(place), (uint64_t[]){ 0, __VA_ARGS__ } + 1, sizeof((uint64_t[]){ 0, __VA_ARGS__ }) / 8 - 1)

int main(void)
{
	static const char place[] = "old.c:12";
	const char *recorder = getenv("SPPERF_RECORDER");
	while (recorder && !module[12 + strtol(recorder, NULL, 10) % 64])
		sleep_us(1000);
	fire(&buffer, module);
	PUT(0x00, place, (uint64_t) "scope", 3, 0x676174 /* "tag" */);
	PUT(0x41, place, 4, 0x79706f63 /* "copy" */);
	PUT(0x06, place, );
	PUT(0x02, place, 9, (uint64_t) "async");
	PUT(0x09, place, 9);
	PUT(0x0a, place, 9);
	fire(&buffer, module);
	buffer.handed_over = buffer.published;
	PUT(0x08, place, 9);
	PUT(0x03, place, 0x4004000000000000 /* 2.5 */, (uint64_t) "counter");
	PUT(0x04, place, (uint64_t) "mark");
	PUT(0x45, 0, 3, 0x646c6f /* "old" */);
	PUT(0x0c, main, );
	PUT(0x0d, main, );
	PUT(0x07, place, );
	PUT(0x0b, place, );
	return 0;
}
