/* Tests that the kernel's verifier accepts every BPF program. No program is attached. */
#include "capture/bpf/collector.h"
#include "tests/support/testing.h"

static bool has_attach_point(struct collector *collector, const struct bpf_program *program)
{
	const char *section = bpf_program__section_name(program);
	return !strstr(section, "tp_btf/") || collector_has_tracepoint(collector, strchr(section, '/') + 1);
}

/* The verifier skips code that the settings make unreachable, so each combination of settings needs its own load. */
static void load_every_program(struct capture_options options)
{
	struct collector *collector;
	setenv("SPPERF_DEBUG", "1", true);
	assert_ok(collector_create(&options, &collector));
	unsetenv("SPPERF_DEBUG");
	struct collector_bpf *skeleton = collector_skeleton(collector);
	skeleton->rodata->settings.ring_count = 1;
	struct bpf_program *program;
	bpf_object__for_each_program(program, skeleton->obj)
		bpf_program__set_autoload(program, has_attach_point(collector, program));
	assert_ok(collector_load(collector));
	collector_free(collector);
}

TEST(the_verifier_accepts_every_program)
{
	load_every_program((struct capture_options){ 0 });
	load_every_program(
		(struct capture_options){ .unwind = UNWIND_FRAME_POINTERS, .cgroup_path = "/sys/fs/cgroup" });
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_verifier_accepts_every_program),
	};
	return RUN_TESTS(tests);
}
