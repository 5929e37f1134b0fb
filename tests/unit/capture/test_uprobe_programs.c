/* What holds for the uprobe programs, and for attaching them, on every kernel and without root. */
#include <fcntl.h>
#include <sys/resource.h>

#include "capture/bpf/collector.h"
#include "capture/sources/markers/probes.h"
#include "capture/uprobes/attach.h"
#include "tests/support/testing.h"

static bool has_tail_call(const struct bpf_program *program)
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
		/* Kprobe programs and all kinds of uprobe programs have the same program type. */
		if (bpf_program__type(program) != BPF_PROG_TYPE_KPROBE ||
		    strstr(bpf_program__section_name(program), "kprobe"))
			continue;
		if (!has_tail_call(program))
			fail_msg("declare %s with UPROBE_PROGRAM() of bpf/common.h", bpf_program__name(program));
		count++;
	}
	collector_bpf__destroy(skeleton);
	assert_true(count > 0);
}

TEST(a_probe_outside_the_file_is_refused_with_its_address_and_the_path)
{
	AUTO_CLOSE int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	AUTO(binary_free) struct binary *binary = NULL;
	assert_ok(binary_open(fd, &binary));
	AUTO_ARRAY(struct probe_point) points = NULL;
	arrput(points, (struct probe_point){ .address = 0x7654321000 });
	struct probe_batch batch = { &(struct uprobe_programs){ 0 }, binary, fd, "/srv/shop", points };
	ARRAY(struct probe_link) links = NULL;
	assert_fails_with(uprobes_attach(&batch, UPROBES_SYSTEM_WIDE, &links),
	                  "cannot probe /srv/shop: the probe at address 0x7654321000 lies outside the file");
	assert_null(links);
}

TEST(a_lack_of_descriptors_for_markers_is_not_taken_for_the_end_of_the_process)
{
	struct usdt_probe probe = { 0 };
	struct marker_probes probes = { .is_version_2 = true, .batch = &probe, .ready = &probe };
	struct code_file file = { .path = (char *)"/srv/shop" };
	struct file_mapping mapped = { .origin = { .pid = getpid(), .tid = getpid() }, .file = &file };
	ARRAY(struct probe_link) links = NULL;
	struct rlimit usual;
	assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, usual.rlim_max }), 0);
	struct error *error = marker_probes_attach(&probes, &mapped, &(struct uprobe_programs){ 0 }, 1, 0, &links);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
	assert_non_null(error);
	assert_int_equal(error_errno(error), EMFILE);
	assert_fails_with(error, "cannot probe /srv/shop");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_uprobe_program_refuses_a_private_stack),
		cmocka_unit_test(a_probe_outside_the_file_is_refused_with_its_address_and_the_path),
		cmocka_unit_test(a_lack_of_descriptors_for_markers_is_not_taken_for_the_end_of_the_process),
	};
	return RUN_TESTS(tests);
}
