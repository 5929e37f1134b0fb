#include "runtime/v8/evidence.h"

#include "base/clock.h"

/*
 * An address is contested if it is reused this soon after a check. Any full collection may cause that. But if it
 * happens again at the same address, the program keeps replacing its code, and no witness is trusted for the same time.
 */
#define QUICK_REUSE_NS NS_PER_SECOND

void v8_checker_deinit(struct v8_checker *checker)
{
	arrfree(checker->due);
	arrfree(checker->witnesses);
	arrfree(checker->ranges);
	arrfree(checker->copies);
}

void v8_evidence_add_guard(struct v8_evidence *evidence, uint64_t address, const void *bytes, size_t size_bytes)
{
	struct v8_guard *guard = &evidence->guards[evidence->guard_count++];
	*guard = (struct v8_guard){ .address = address, .size_bytes = size_bytes };
	memcpy(guard->bytes, bytes, size_bytes);
}

static struct memory_range range_of_guard(const struct v8_guard *guard, struct v8_guard *copy)
{
	return (struct memory_range){ .address = guard->address, .to = copy->bytes, .size_bytes = guard->size_bytes };
}

static bool guards_hold(const struct v8_evidence *evidence, const struct memory_range *ranges)
{
	for (size_t i = 0; i < evidence->guard_count; i++)
		if (!ranges[i].is_read || memcmp(ranges[i].to, evidence->guards[i].bytes, ranges[i].size_bytes) != 0)
			return false;
	return true;
}

bool v8_evidence_seal(struct v8_checker *checker, struct v8_evidence *evidence)
{
	struct v8_guard copies[V8_GUARD_LIMIT];
	struct memory_range ranges[V8_GUARD_LIMIT];
	for (size_t i = 0; i < evidence->guard_count; i++)
		ranges[i] = range_of_guard(&evidence->guards[i], &copies[i]);
	evidence->since_ns = evidence->checked_ns = runtime_now_ns(checker->heap->host);
	runtime_read_ranges(checker->heap->host, ranges, evidence->guard_count);
	return guards_hold(evidence, ranges);
}

void v8_evidence_replace(struct v8_checker *checker, struct v8_evidence *evidence, const struct v8_evidence *old)
{
	if (old->identity == evidence->identity) {
		evidence->since_ns = old->since_ns;
		evidence->is_contested |= old->is_contested;
	} else if (evidence->checked_ns - old->checked_ns < QUICK_REUSE_NS) {
		evidence->is_contested = true;
		if (old->is_contested)
			checker->distrusts_until_ns = evidence->checked_ns + QUICK_REUSE_NS;
	}
}

void v8_checker_add_evidence(struct v8_checker *checker, struct v8_evidence *evidence)
{
	if (evidence->is_broken || evidence->checked_ns >= checker->time_ns || evidence->batch == checker->batch + 1)
		return;
	evidence->batch = checker->batch + 1;
	arrput(checker->due, evidence);
}

void v8_checker_add_witness(struct v8_checker *checker, struct v8_witness *witness)
{
	if (v8_is_pointer(witness->function))
		arrput(checker->witnesses, witness);
}

static void add_word(struct v8_checker *checker, uint64_t address, uint64_t *to)
{
	arrput(checker->ranges, ((struct memory_range){ .address = address, .to = to, .size_bytes = sizeof(*to) }));
}

static void judge_guards(struct v8_evidence *evidence, const struct memory_range *ranges, uint64_t now_ns)
{
	evidence->is_gone = true;
	for (size_t i = 0; i < evidence->guard_count; i++)
		evidence->is_gone &= !ranges[i].is_read;
	if (guards_hold(evidence, ranges))
		evidence->checked_ns = now_ns;
	else
		evidence->is_broken = !evidence->is_gone;
}

static void run_batch(struct v8_checker *checker)
{
	ARRAY_CLEAR(checker->ranges);
	arrsetlen(checker->copies, V8_GUARD_LIMIT * arrlenu(checker->due));
	struct v8_guard *copy = checker->copies;
	FOR_EACH(due, checker->due)
		for (size_t i = 0; i < (*due)->guard_count; i++)
			arrput(checker->ranges, range_of_guard(&(*due)->guards[i], copy++));
	/* The old copy of a moved function keeps this field until it is overwritten, so its map is not checked. */
	FOR_EACH(witness, checker->witnesses)
		add_word(checker, v8_field_address((*witness)->function, checker->heap->layout.function_shared),
		         &(*witness)->shared);
	uint64_t now_ns = runtime_now_ns(checker->heap->host);
	runtime_read_ranges(checker->heap->host, checker->ranges, arrlenu(checker->ranges));
	const struct memory_range *ranges = checker->ranges;
	FOR_EACH(due, checker->due) {
		judge_guards(*due, ranges, now_ns);
		ranges += (*due)->guard_count;
	}
}

void v8_checker_run(struct v8_checker *checker)
{
	if (arrlen(checker->due) || arrlen(checker->witnesses))
		run_batch(checker);
	checker->batch++;
	ARRAY_CLEAR(checker->due);
	ARRAY_CLEAR(checker->witnesses);
}

bool v8_checker_accepts(const struct v8_checker *checker, struct v8_evidence *evidence, struct v8_witness witness)
{
	bool trusts_witness = checker->time_ns >= checker->distrusts_until_ns;
	/* When the heap is gone, a frame can still have both the same code and the same function as before. */
	if (evidence->checked_ns < checker->time_ns)
		return evidence->is_gone && trusts_witness && witness.function &&
		       witness.function == evidence->last_function;
	if (evidence->since_ns > checker->time_ns) {
		if (!trusts_witness || evidence->is_contested || checker->time_ns < evidence->witnessed_from_ns)
			return false;
		if (!witness.shared || witness.shared != evidence->shared)
			return false;
		evidence->since_ns = checker->time_ns;
	}
	evidence->last_function = witness.function ?: evidence->last_function;
	return true;
}
