/* Tests reading a jitdump file while a JIT appends to it, buffers it, or damages it. */
#include <sys/stat.h>

#include "base/clock.h"
#include "runtime/perf_map/jitdump.h"
#include "runtime/perf_map/jitdump_clock.h"
#include "tests/support/process.h"
#include "tests/workloads/jitdump_writer.h"

#define PID 42

struct dump_scene {
	FILE *out;
	struct jit_code *jit;
	struct jitdump *dump;
	/* A moment shortly before the test, from which it counts its times. */
	uint64_t start_ns;
};

static const char *dump_path(void)
{
	return scratch_path("jit-42.dump");
}

static struct dump_scene open_scene(struct dump_header header, bool is_inherited, size_t limit_bytes)
{
	struct dump_scene scene = { fopen(dump_path(), "w"), jit_code_create(),
		                    .start_ns = monotonic_ns() - NS_PER_SECOND };
	fwrite(&header, sizeof(header), 1, scene.out);
	fflush(scene.out);
	jit_code_add_dump(scene.jit, dump_path(), is_inherited);
	scene.dump = jitdump_create(scene.jit, NULL, (struct process_identity){ .inner_pid = PID }, limit_bytes);
	return scene;
}

static void close_scene(struct dump_scene *scene)
{
	jitdump_free(scene->dump);
	jit_code_free(scene->jit);
	fclose(scene->out);
	unlink(dump_path());
}

#define CUSTOM_SCENE(...) __attribute__((cleanup(close_scene))) struct dump_scene scene = open_scene(__VA_ARGS__)
#define SCENE() CUSTOM_SCENE(dump_header_of(PID), false, SIZE_MAX)

/* All code is 0x100 bytes long, and has its first address as its index. */
static struct dump_code code_at(uint64_t address)
{
	return (struct dump_code){ PID, address, 0x100, address };
}

static void load(struct dump_scene *scene, uint64_t after_ns, uint64_t address, const char *name)
{
	dump_load(scene->out, scene->start_ns + after_ns, code_at(address), name);
}

static uint32_t sample(struct dump_scene *scene, uint64_t after_ns, uint64_t address)
{
	return jitdump_observe(scene->dump, address, scene->start_ns + after_ns).observation;
}

static const char *name_of(struct dump_scene *scene, uint32_t observation)
{
	jitdump_update(scene->dump);
	struct jitdump_name name;
	if (!observation || jitdump_name(scene->dump, observation, true, &name) != JITDUMP_NAMED)
		return "(none)";
	keep(name.function);
	return name.file ? text_of("%s %s:%u", name.function, (char *)keep(name.file), name.line) : name.function;
}

static const char *name_at(struct dump_scene *scene, uint64_t after_ns, uint64_t address)
{
	jitdump_update(scene->dump);
	return name_of(scene, sample(scene, after_ns, address));
}

static const char *messages_of(struct dump_scene *scene)
{
	struct notices notices = { 0 };
	jitdump_add_problems(scene->dump, &notices);
	jitdump_take_notices(scene->dump, &notices);
	const char *text = "";
	FOR_EACH(line, notices.lines)
		text = text_of("%s%s\n", text, *line);
	notices_clear(&notices);
	return text;
}

TEST(only_the_names_of_jitdump_files_have_a_pid)
{
	assert_int_equal(jitdump_pid_in_path("/a/jit-7.dump"), 7);
	assert_int_equal(jitdump_pid_in_path("/a/jit-7.dump (deleted)"), 7);
	assert_int_equal(jitdump_pid_in_path("/a/jit-7.dump.so"), 0);
	assert_int_equal(jitdump_pid_in_path("/jit-7.dump/lib.so"), 0);
	assert_int_equal(jitdump_pid_in_path("/a/jit--7.dump"), 0);
}

TEST(a_reused_address_has_the_name_of_the_time_of_the_sample)
{
	SCENE();
	load(&scene, 10, 0x1000, "old");
	load(&scene, 20, 0x1080, "new");
	assert_string_equal(name_at(&scene, 9, 0x1080), "(none)");
	assert_string_equal(name_at(&scene, 20, 0x1080), "new");
	assert_string_equal(name_at(&scene, 19, 0x1080), "old");
	assert_string_equal(name_at(&scene, 20, 0x1180), "(none)");
	assert_string_equal(messages_of(&scene), "");
}

TEST(moved_code_keeps_its_name_and_lines_and_leaves_its_old_address)
{
	SCENE();
	const struct dump_line lines[] = { { 0x1010, 3, 0, "a.c" }, { 0x1020, 4, 0, "\xff" }, { 0x1030, 9, 0, "b.c" } };
	dump_lines(scene.out, 0x1000, lines, COUNT_OF(lines));
	load(&scene, 10, 0x1000, "f");
	dump_move(scene.out, scene.start_ns + 20, code_at(0x1000), 0x5000);
	load(&scene, 30, 0x1000, "g");
	dump_move(scene.out, scene.start_ns + 40, code_at(0x7000), 0x5000);
	assert_string_equal(name_at(&scene, 15, 0x100f), "f");
	assert_string_equal(name_at(&scene, 15, 0x101f), "f a.c:3");
	assert_string_equal(name_at(&scene, 25, 0x5020), "f a.c:4");
	assert_string_equal(name_at(&scene, 25, 0x50ff), "f b.c:9");
	assert_string_equal(name_at(&scene, 25, 0x1020), "(none)");
	assert_string_equal(name_at(&scene, 35, 0x1020), "g");
	assert_string_equal(name_at(&scene, 45, 0x5020), "(none)");
}

TEST(the_lines_of_v8_lie_64_bytes_before_their_addresses)
{
	struct dump_header header = dump_header_of(PID);
	header.padding = 0xdeadbeef;
	CUSTOM_SCENE(header, false, SIZE_MAX);
	dump_lines(scene.out, 0x1000, (struct dump_line[]){ { 0x1040, 1, 0, "a.js" }, { 0x1050, 2, 0, "a.js" } }, 2);
	load(&scene, 10, 0x1000, "f");
	assert_string_equal(name_at(&scene, 10, 0x1010), "f a.js:2");
}

TEST(close_unknown_and_huge_records_are_passed)
{
	SCENE();
	dump_start_record(scene.out, 99, 3, 0);
	fputs("abc", scene.out);
	for (uint64_t i = 1; i <= 2000; i++)
		load(&scene, 10, i << 8, text_of("f%lu", i));
	dump_load(scene.out, scene.start_ns, (struct dump_code){ PID, 0x1000000, 600000, 0 }, "huge");
	dump_start_record(scene.out, 3, 0, 0);
	load(&scene, 10, 0x2000000, "last");
	uint32_t while_reading = jitdump_observe(scene.dump, 0x2000000, monotonic_ns()).observation;
	assert_string_equal(name_of(&scene, while_reading), "last");
	for (uint64_t i = 1; i <= 2000; i++)
		assert_string_equal(name_at(&scene, 10, i << 8), text_of("f%lu", i));
	assert_string_equal(name_at(&scene, 10, 0x1000000 + 599999), "huge");
}

TEST(a_record_is_used_only_when_all_of_it_is_written)
{
	SCENE();
	load(&scene, 10, 0x1000, "name");
	size_t size_bytes;
	const char *whole = read_whole_file(dump_path(), &size_bytes);
	assert_int_equal(truncate(dump_path(), 0), 0);
	rewind(scene.out);
	uint32_t observation = sample(&scene, 20, 0x1000);
	for (size_t i = 0; i < size_bytes; i++) {
		assert_string_equal(name_of(&scene, observation), "(none)");
		fputc(whole[i], scene.out);
		fflush(scene.out);
	}
	assert_string_equal(name_of(&scene, observation), "name");
}

TEST(late_records_rename_samples_and_leave_out_those_that_they_divide)
{
	SCENE();
	load(&scene, 10, 0x1000, "old");
	uint32_t before = sample(&scene, 15, 0x1001), after = sample(&scene, 25, 0x1002);
	uint32_t both = sample(&scene, 15, 0x1003);
	assert_int_equal(sample(&scene, 25, 0x1003), both);
	load(&scene, 20, 0x1000, "new");
	assert_string_equal(name_of(&scene, before), "old");
	assert_string_equal(name_of(&scene, after), "new");
	assert_string_equal(name_of(&scene, both), "(none)");
	assert_contains(messages_of(&scene), "told too late");
	struct jitdump_name name;
	assert_int_equal(jitdump_name(scene.dump, after, false, &name), JITDUMP_UNCERTAIN);
}

TEST(samples_after_the_last_record_of_a_jit_that_buffers_and_reuses_are_unnamed)
{
	SCENE();
	load(&scene, 10, 0x1000, "old");
	load(&scene, 20, 0x1000, "new");
	dump_start_record(scene.out, 0, 100, scene.start_ns + 30);
	fflush(scene.out);
	assert_string_equal(name_at(&scene, 29, 0x1000), "new");
	assert_string_equal(name_at(&scene, 31, 0x1001), "(none)");
	assert_contains(messages_of(&scene), "had not written the last records");
}

TEST(a_child_has_its_own_records_and_those_of_its_parent_from_before_the_fork)
{
	CUSTOM_SCENE(dump_header_of(7), true, SIZE_MAX);
	scene.jit->since_ns = scene.start_ns + 15;
	dump_load(scene.out, scene.start_ns + 10, (struct dump_code){ 7, 0x1000, 1, 1 }, "inherited");
	dump_load(scene.out, scene.start_ns + 12, (struct dump_code){ 8, 0x1000, 1, 2 }, "sibling");
	dump_load(scene.out, scene.start_ns + 20, (struct dump_code){ 7, 0x1000, 1, 2 }, "parent");
	load(&scene, 30, 0x1000, "own");
	assert_string_equal(name_at(&scene, 25, 0x1000), "inherited");
	assert_string_equal(name_at(&scene, 35, 0x1000), "own");
}

TEST(timestamps_may_come_from_the_processors_counter)
{
	struct dump_header header = dump_header_of(PID);
	header.flags = 1;
	CUSTOM_SCENE(header, false, SIZE_MAX);
	dump_load(scene.out, read_processor_counter(), code_at(0x1000), "old");
	sleep_ms(10);
	uint64_t between_ns = monotonic_ns() - scene.start_ns;
	sleep_ms(10);
	dump_load(scene.out, read_processor_counter(), code_at(0x1000), "new");
	sleep_ms(10);
	assert_string_equal(name_at(&scene, 0, 0x1000), "(none)");
	assert_string_equal(name_at(&scene, between_ns, 0x1000), "old");
	assert_string_equal(name_at(&scene, monotonic_ns() - scene.start_ns, 0x1000), "new");
}

TEST(timestamps_of_another_clock_are_refused)
{
	SCENE();
	dump_load(scene.out, clock_read_ns(CLOCK_REALTIME), code_at(0x1000), "f");
	assert_string_equal(name_at(&scene, 10, 0x1000), "(none)");
	assert_contains(messages_of(&scene), "neither on CLOCK_MONOTONIC");
}

TEST(damage_ends_the_names_at_its_time)
{
	SCENE();
	load(&scene, 10, 0x1000, "f");
	load(&scene, 20, 0x2000, "g");
	fwrite(&(struct dump_record){ 0 }, sizeof(struct dump_record), 1, scene.out);
	fflush(scene.out);
	assert_string_equal(name_at(&scene, 15, 0x1000), "f");
	assert_string_equal(name_at(&scene, 25, 0x1000), "(none)");
	assert_contains(messages_of(&scene), "damaged record");
}

TEST(a_rewritten_file_names_no_later_sample)
{
	SCENE();
	load(&scene, 10, 0x1000, "f");
	assert_string_equal(name_at(&scene, 15, 0x1000), "f");
	assert_int_equal(truncate(dump_path(), 0), 0);
	load(&scene, 20, 0x1000, "g");
	assert_string_equal(name_at(&scene, monotonic_ns() - scene.start_ns, 0x1000), "(none)");
	assert_contains(messages_of(&scene), "truncated or rewritten");
}

TEST(a_file_of_another_format_is_refused)
{
	CUSTOM_SCENE((struct dump_header){ .magic = 0x4454694a, .size_bytes = 40 }, false, SIZE_MAX);
	assert_int_equal(jitdump_update(scene.dump), 0);
	assert_contains(messages_of(&scene), "is not a jitdump file");
}

TEST(a_fifo_is_refused)
{
	SCENE();
	unlink(dump_path());
	assert_int_equal(mkfifo(dump_path(), 0600), 0);
	assert_int_equal(jitdump_update(scene.dump), 0);
	assert_contains(messages_of(&scene), "not a regular file");
}

TEST(a_deleted_file_is_reported)
{
	SCENE();
	unlink(dump_path());
	assert_int_equal(jitdump_update(scene.dump), 0);
	assert_contains(messages_of(&scene), "was deleted");
}

TEST(reading_stops_at_the_memory_limit)
{
	CUSTOM_SCENE(dump_header_of(PID), false, 10000);
	for (uint64_t i = 1; i <= 3000; i++)
		load(&scene, i, i << 8, "f");
	assert_in_range(jitdump_update(scene.dump), 1, 1000);
	assert_string_equal(name_at(&scene, 3000, 0x100), "(none)");
	assert_contains(messages_of(&scene), "raise --memory-limit");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_names_of_jitdump_files_have_a_pid),
		cmocka_unit_test(a_reused_address_has_the_name_of_the_time_of_the_sample),
		cmocka_unit_test(moved_code_keeps_its_name_and_lines_and_leaves_its_old_address),
		cmocka_unit_test(the_lines_of_v8_lie_64_bytes_before_their_addresses),
		cmocka_unit_test(close_unknown_and_huge_records_are_passed),
		cmocka_unit_test(a_record_is_used_only_when_all_of_it_is_written),
		cmocka_unit_test(late_records_rename_samples_and_leave_out_those_that_they_divide),
		cmocka_unit_test(samples_after_the_last_record_of_a_jit_that_buffers_and_reuses_are_unnamed),
		cmocka_unit_test(a_child_has_its_own_records_and_those_of_its_parent_from_before_the_fork),
		cmocka_unit_test(timestamps_may_come_from_the_processors_counter),
		cmocka_unit_test(timestamps_of_another_clock_are_refused),
		cmocka_unit_test(damage_ends_the_names_at_its_time),
		cmocka_unit_test(a_rewritten_file_names_no_later_sample),
		cmocka_unit_test(a_file_of_another_format_is_refused),
		cmocka_unit_test(a_fifo_is_refused),
		cmocka_unit_test(a_deleted_file_is_reported),
		cmocka_unit_test(reading_stops_at_the_memory_limit),
	};
	return RUN_TESTS(tests);
}
