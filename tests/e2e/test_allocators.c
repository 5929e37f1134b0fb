/* Tests that --alloc is exact for every entry point of each allocator, however the program is linked with it. */
#include "base/map.h"
#include "tests/support/probed.h"

/* With a ring of this size, no sample is lost, however long the recorder has to wait for a CPU. */
#define EXACT "--alloc --alloc-interval 1 --buffer-size 64M -F 9"

/* What makes a static link include the functions that entry_points.c refers to only weakly. */
#define C_SYMBOLS "malloc free calloc realloc reallocarray memalign aligned_alloc posix_memalign valloc strdup strndup"
#define WHOLE(archive) "-Wl,--whole-archive -l:" archive " -Wl,--no-whole-archive"
#define NEEDED "-Wl,--no-as-needed "

struct allocator_build {
	const char *name;
	const char *linker;
	const char *link_flags;
	const char *environment;
	/* The cases that would mix the blocks of two allocators. */
	const char *skipped_cases;
	/* How many cases the allocator has at least, which shows that the program has really been linked with it. */
	size_t case_count;
};

static const char *build_workload(const char *name, const char *compiler, const char *source, const char *flags)
{
	return build_probed(name, compiler, text_of("../allocators/%s", source), flags);
}

static const char *entry_points_object(void)
{
	return build_workload("entry_points.o", "cc", "entry_points.c",
	                      "-c -std=gnu11 -O1 -fno-optimize-sibling-calls");
}

/* A reader takes a block as freed when its address is allocated again, so a missed free shows only in the events. */
static void check_each_free_is_seen(const char *path)
{
	AUTO(recording_free) struct recording *recording = open_for_test(path);
	AUTO(event_stream_free) struct event_stream *stream = event_stream_create(recording);
	MAP(struct {
		uint64_t key;
		uint64_t value;
	}) live = NULL;
	for (const struct event *event; (event = event_stream_next(stream));) {
		if (event->kind == EVENT_ALLOCATE && map_contains(live, event->id))
			fail_msg("no free was recorded for a block of %zu bytes", (size_t)map_get(live, event->id));
		if (event->kind == EVENT_ALLOCATE)
			map_put(live, event->id, event->weight);
		else if (event->kind == EVENT_FREE)
			map_remove(live, event->id);
	}
	map_free(live);
}

/* The weight of the stacks that end in the function. */
static size_t self_bytes(const char *stacks, const char *function)
{
	const char *ending = text_of(";%s ", function);
	size_t bytes = 0;
	for (const char *at = stacks; (at = strstr(at, ending)); at++)
		bytes += strtoul(at + strlen(ending), NULL, 10);
	return bytes;
}

static void check_entry_points(const struct allocator_build *build, const char *program)
{
	const char *path = fresh_recording_path();
	const char *lines = run_ok("%s spperf record -o %s " EXACT " -- %s %s", build->environment, path, program,
	                           build->skipped_cases)
	                            .out;
	const char *allocated = folded(path, "--profile alloc"), *live = folded(path, "--profile live");
	size_t case_count = 0, wrong_count = 0;
	for (const char *line = lines; *line; line = strchr(line, '\n') + 1, case_count++) {
		int length = (int)strcspn(line, " ");
		char *rest;
		size_t allocated_bytes = strtoul(line + length, &rest, 10), kept_bytes = strtoul(rest, NULL, 10);
		const char *function = text_of("by_%.*s", length, line);
		if (self_bytes(allocated, function) == allocated_bytes && self_bytes(live, function) == kept_bytes)
			continue;
		print_error("%s: %s has %zu and %zu live, but allocated %zu and kept %zu\n", build->name, function,
		            self_bytes(allocated, function), self_bytes(live, function), allocated_bytes, kept_bytes);
		wrong_count++;
	}
	assert_int_equal(wrong_count, 0);
	assert_in_range(case_count, build->case_count, 1000);
	assert_int_equal(self_bytes(live, "seed"), 0);
	check_each_free_is_seen(path);
	assert_lacks(transcribe(path).notices, "missing");
	assert_lacks(transcribe(path).notices, "does not know");
}

static void check_build(void **state)
{
	const struct allocator_build *build = *state;
	install_signal_handlers();
	require_program(build->linker);
	const char *program = scratch_path(build->name);
	run_ok("%s -pthread -o %s %s $(printf ' -u %%s' " C_SYMBOLS ") %s", build->linker, program,
	       entry_points_object(), build->link_flags);
	check_entry_points(build, program);
}

#define OPERATORS                                                                                                      \
	"$(nm -D $(c++ -print-file-name=libstdc++.so) | sed -n 's/.* T \\(_Z[nd][wal][mP][^@]*\\).*/-u \\1/p')"

static const struct allocator_build BUILDS[] = {
	{ "glibc", "c++", NEEDED, "", "", 30 },
	{ "glibc-static", "c++", "-static " OPERATORS, "", "", 30 },
	{ "libc++", "cc", NEEDED "-lc++ -lc++abi", "", "", 30 },
	{ "musl", "musl-gcc", "", "", "", 16 },
	{ "musl-static", "musl-gcc", "-static", "", "", 16 },
	{ "jemalloc", "c++", NEEDED "-ljemalloc", "", "pvalloc __libc_memalign", 34 },
	{ "jemalloc-static", "c++", WHOLE("libjemalloc_pic.a"), "", "pvalloc __libc_memalign", 34 },
	{ "tcmalloc", "c++", NEEDED "-ltcmalloc", "", "", 44 },
	{ "tcmalloc-static", "c++", WHOLE("libtcmalloc_minimal.a"), "", "", 44 },
	{ "tcmalloc-preloaded", "c++", NEEDED, "LD_PRELOAD=libtcmalloc_minimal.so.4", "", 44 },
	{ "mimalloc", "c++", NEEDED "-lmimalloc", "", "", 114 },
};

/* Rust's crate for jemalloc gives its functions this prefix, and leaves the standard names to the C library. */
TEST(jemalloc_with_a_prefix_is_exact)
{
	const char *names = scratch_path("names"), *archive = scratch_path("prefixed.a"),
		   *object = scratch_path("prefixed.o"), *program = scratch_path("prefixed");
	run_ok("for name in malloc calloc realloc free memalign aligned_alloc posix_memalign valloc mallocx rallocx "
	       "xallocx dallocx sdallocx; do echo $name _rjem_$name; done >%s",
	       names);
	run_ok("objcopy -g --redefine-syms %s $(cc -print-file-name=libjemalloc_pic.a) %s", names, archive);
	run_ok("objcopy --redefine-syms %s %s %s", names, entry_points_object(), object);
	run_ok("cc -pthread -o %s %s -u _rjem_malloc %s -lm", program, object, archive);
	const char *skipped =
		"pvalloc reallocarray overflow strdup strndup __libc_memalign free_sized free_aligned_sized";
	check_entry_points(&(struct allocator_build){ "prefixed", NULL, NULL, "", skipped, 18 }, program);
}

/* Debian's mimalloc is built without C++, and aborts the program instead of throwing. */
TEST(an_operator_new_that_throws_harms_neither_the_target_nor_the_count)
{
	static const char *const libraries[] = { "libstdc++.so.6", "libjemalloc.so.2", "libtcmalloc_minimal.so.4" };
	const char *program = build_workload("throwing", "c++", "throwing.cpp", "-std=c++17");
	for (size_t i = 0; i < COUNT_OF(libraries); i++) {
		const char *path = record(EXACT " -- env LD_PRELOAD=%s %s", libraries[i], program);
		assert_int_equal(self_bytes(folded(path, "--profile live"), "after_failure"), 8000);
	}
}

/* Each of the names would have all of the code disassembled several times. */
TEST(a_file_whose_allocator_takes_too_much_analysis_is_refused)
{
	require_root();
	const char *source = scratch_path("endless.s"), *library = scratch_path("endless.so");
	FILE *file = fopen(source, "w");
	assert_non_null(file);
	fputs(".text\n.cfi_startproc\n", file);
	for (int i = 0; i < 1000; i++)
		fprintf(file, ".globl mi_zalloc%d\n.type mi_zalloc%d, %%function\nmi_zalloc%d: nop\n", i, i, i);
	fputs(".globl mi_heap_malloc\n.type mi_heap_malloc, %function\nmi_heap_malloc:\n"
	      ".rept 200000\nnop\n.endr\nret\n.cfi_endproc\n",
	      file);
	fclose(file);
	run_ok("cc -shared -nostdlib -o %s %s", library, source);
	assert_contains(run("spperf record -o %s --alloc --probe-file %s -- true", fresh_recording_path(), library).err,
	                "has reached its limit of 8 MiB of code");
}

int main(void)
{
	struct CMUnitTest tests[3 + COUNT_OF(BUILDS)] = {
		cmocka_unit_test(jemalloc_with_a_prefix_is_exact),
		cmocka_unit_test(an_operator_new_that_throws_harms_neither_the_target_nor_the_count),
		cmocka_unit_test(a_file_whose_allocator_takes_too_much_analysis_is_refused),
	};
	for (size_t i = 0; i < COUNT_OF(BUILDS); i++)
		tests[3 + i] =
			(struct CMUnitTest){ .name = text_of("every_entry_point_is_exact_with_%s", BUILDS[i].name),
			                     .test_func = check_build,
			                     .initial_state = (void *)&BUILDS[i] };
	return RUN_TESTS(tests);
}
