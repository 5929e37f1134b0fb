#include "unwind/frame_checker.h"

#include "base/memory.h"
#include "binary/elf/eh_frame.h"
#include "unwind/cfi.h"

struct frame_checker {
	struct eh_frame *eh_frame;
};

struct frame_checker *frame_checker_create(const struct binary *binary)
{
	struct frame_checker *checker = NEW(struct frame_checker);
	checker->eh_frame = eh_frame_open(binary);
	return checker;
}

void frame_checker_free(struct frame_checker *checker)
{
	if (!checker)
		return;
	eh_frame_free(checker->eh_frame);
	free(checker);
}

bool frame_checker_has_frame(const struct frame_checker *checker, uint64_t address)
{
	struct rule rule = { 0 };
	if (!cfi_find_rule(eh_frame_handle(checker->eh_frame), address, &rule))
		return false;
	bool is_as_on_entry = rule_is_as_on_entry(&rule);
	rule_release(&rule);
	return !is_as_on_entry;
}
