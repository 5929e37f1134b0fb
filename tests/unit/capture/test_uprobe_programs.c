/* What the compiled BPF programs must contain, whichever kernel runs them. */
#include "capture/bpf/collector.h"
#include "tests/support/testing.h"

static bool names_tail_call(const struct bpf_program *program)
{
	const struct bpf_insn *instructions = bpf_program__insns(program);
	for (size_t i = 0; i < bpf_program__insn_cnt(program); i++)
		if (instructions[i].code == (BPF_JMP | BPF_CALL) && instructions[i].src_reg == 0 &&
		    instructions[i].imm == BPF_FUNC_tail_call)
			return true;
	return false;
}

TEST(every_uprobe_program_refuses_a_private_stack)
{
	struct collector_bpf *skeleton = collector_bpf__open();
	assert_non_null(skeleton);
	size_t count = 0;
	struct bpf_program *program;
	bpf_object__for_each_program(program, skeleton->obj)
	{
		/* The kernel has one type for kprobes and for every kind of uprobe. */
		if (bpf_program__type(program) != BPF_PROG_TYPE_KPROBE ||
		    strstr(bpf_program__section_name(program), "kprobe"))
			continue;
		if (!names_tail_call(program))
			fail_msg("declare %s with UPROBE_PROGRAM() of bpf/common.h", bpf_program__name(program));
		count++;
	}
	collector_bpf__destroy(skeleton);
	assert_true(count > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_uprobe_program_refuses_a_private_stack),
	};
	return RUN_TESTS(tests);
}
