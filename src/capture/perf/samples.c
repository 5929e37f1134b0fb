#include "capture/perf/samples.h"

#include <asm/perf_regs.h>

#include "base/cursor.h"
#include "base/memory.h"
#include "bpf/records.h"
#include "bpf/snapshot_format.h"

/* The largest stack copy that the kernel accepts, since a record's size must fit in 16 bits. */
#define STACK_BYTES 65528

#define ORIGIN_FIELDS (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_CPU)

/* What dwarf_number() returns for the program counter, which a snapshot keeps apart from the other registers. */
#define PC_NUMBER SNAPSHOT_REGISTER_COUNT

/*
 * A sample holds the registers in the order of their bits in REGISTER_MASK. dwarf_number() converts a position in that
 * order to the register's DWARF number.
 */
#ifdef __x86_64__
#define REGISTER_MASK (((1ULL << (PERF_REG_X86_IP + 1)) - 1) | 0xffULL << PERF_REG_X86_R8)
#define STACK_POINTER 7

static size_t dwarf_number(size_t position)
{
	/* perf's order is ax, bx, cx, dx, si, di, bp, sp and ip, followed by r8 to r15. */
	static const uint8_t first[] = { 0, 3, 2, 1, 4, 5, 6, 7, PC_NUMBER };
	return position < COUNT_OF(first) ? first[position] : position - 1;
}
#else
#define REGISTER_MASK ((1ULL << (PERF_REG_ARM64_PC + 1)) - 1)
#define STACK_POINTER 31

static size_t dwarf_number(size_t position)
{
	return position;
}
#endif

struct perf_event_attr perf_sample_attributes(struct perf_event_attr attributes)
{
	attributes.sample_type = ORIGIN_FIELDS | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	if (!attributes.exclude_kernel) {
		attributes.sample_type |= PERF_SAMPLE_CALLCHAIN;
		attributes.exclude_callchain_user = 1;
	}
	/*
	 * Request PERF_SAMPLE_PERIOD only in frequency mode: with it, a software event ignores a fixed sample_period.
	 */
	if (attributes.freq)
		attributes.sample_type |= PERF_SAMPLE_PERIOD;
	attributes.sample_regs_user = REGISTER_MASK;
	attributes.sample_stack_user = STACK_BYTES;
	attributes.sample_id_all = 1;
	return attributes;
}

struct perf_event_attr perf_sample_owner_attributes(void)
{
	return (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = ORIGIN_FIELDS,
		.sample_id_all = 1,
		.exclude_kernel = 1,
		.comm = 1,
		.comm_exec = 1,
		.task = 1,
		.watermark = 1,
	};
}

const struct perf_record_origin *perf_record_origin(const struct perf_event_header *record)
{
	if (record->type == PERF_RECORD_SAMPLE)
		return (const void *)(record + 1);
	return (const struct perf_record_origin *)((const char *)record + record->size) - 1;
}

static void parse_kernel_frames(struct cursor *cursor, struct perf_sample *sample)
{
	uint64_t count = cursor_fixed(cursor, sizeof(uint64_t));
	const uint64_t *chain = cursor_bytes(cursor, count * sizeof(*chain));
	if (!chain || !count || chain[0] != PERF_CONTEXT_KERNEL)
		return;
	sample->kernel_frames = chain + 1;
	while (sample->kernel_frame_count < MIN(count - 1, KERNEL_FRAME_LIMIT) &&
	       sample->kernel_frames[sample->kernel_frame_count] < PERF_CONTEXT_MAX)
		sample->kernel_frame_count++;
}

void perf_sample_parse(const struct perf_event_header *record, const struct perf_event_attr *attributes,
                       struct perf_sample *sample)
{
	struct cursor cursor = cursor_over(record, record->size);
	cursor_bytes(&cursor, sizeof(*record) + sizeof(struct perf_record_origin));
	*sample = (struct perf_sample){ .period = attributes->freq ? cursor_fixed(&cursor, sizeof(uint64_t)) : 0 };
	sample->in_kernel = (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER;
	if (attributes->sample_type & PERF_SAMPLE_CALLCHAIN)
		parse_kernel_frames(&cursor, sample);
	uint64_t abi = cursor_fixed(&cursor, sizeof(uint64_t));
	sample->has_user_stack = abi != PERF_SAMPLE_REGS_ABI_NONE;
	sample->is_32_bit = abi == PERF_SAMPLE_REGS_ABI_32;
	if (!sample->has_user_stack)
		return;

	struct snapshot *snapshot = &sample->snapshot;
	for (size_t position = 0; position <= SNAPSHOT_REGISTER_COUNT; position++) {
		size_t number = dwarf_number(position);
		*(number == PC_NUMBER ? &snapshot->pc : &snapshot->registers[number]) =
			cursor_fixed(&cursor, sizeof(uint64_t));
	}
	sample->piece.address = snapshot->registers[STACK_POINTER];
	sample->piece.bytes = cursor_bytes(&cursor, cursor_fixed(&cursor, sizeof(uint64_t)));
	sample->piece.size_bytes = cursor_fixed(&cursor, sizeof(uint64_t));
	snapshot->pieces = &sample->piece;
	snapshot->piece_count = 1;
}
