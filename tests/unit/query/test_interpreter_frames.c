#include "query/interpreter_frames.h"
#include "tests/support/language_stacks.h"
#include "tests/support/testing.h"

/* The stacks of the recording's samples, with a line for each. */
static char *describe_samples(struct recording *recording)
{
	const struct catalog *catalog = recording_catalog(recording);
	char *text = NULL;
	size_t length = 0;
	FILE *out = open_memstream(&text, &length);
	AUTO_ARRAY(frame_id) frames = NULL;
	AUTO(event_stream_free) struct event_stream *stream = event_stream_create(recording);
	for (const struct event *event; (event = event_stream_next(stream));) {
		catalog_stack_frames(catalog, event->stack, &frames);
		FOR_EACH(frame, frames)
			fprintf(out, "%s%s",
			        frame > frames ? ";"
			        : ftell(out)   ? "\n"
			                       : "",
			        catalog_frame_name(catalog, *frame));
		assert_int_equal(catalog_stack(catalog, event->stack)->truncated,
		                 strcmp(catalog_frame_name(catalog, frames[0]), "[truncated]") == 0);
	}
	fclose(out);
	return text;
}

/* Each of the stacks, which end in NULL, is in a segment of its own if `rotates` is set. */
static void expect_folded_stacks(const char *const *stacks, bool rotates, const char *expected)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	for (size_t i = 0; stacks[i]; i++) {
		if (i && rotates)
			builder_next_segment(builder);
		builder_sample(builder, builder_thread(builder, 1, 1, "main"), stacks[i], MS(i + 1));
	}
	struct recording *recording = builder_open(builder);
	fold_interpreter_frames(recording);
	AUTO_FREE char *text = describe_samples(recording);
	assert_string_equal(text, expected);
}

#define expect_folded(stack, expected) expect_folded_stacks((const char *[]){ stack, NULL }, false, expected)

#define HANDLE PYTHON("handle:3", "/srv/app.py")
#define RENDER JAVASCRIPT("render:3", "/srv/app.js")

TEST(cpython_is_folded_around_extensions_and_system_calls)
{
	expect_folded(PYTHON_START HANDLE CPYTHON("python3.11+0x1234") IN_MODULE("walk", "/srv/tree.cpython-311.so")
	                      CPYTHON("PyObject_Call") EVAL PYTHON("visit:9", "/srv/app.py") CPYTHON("_Py_read")
	                              LIBC("read") "ksys_read_[k]",
	              "handle;walk;visit;read;ksys_read_[k]");
}

TEST(the_self_time_of_the_interpreter_goes_to_the_function_that_it_runs)
{
	expect_folded(PYTHON_START HANDLE CPYTHON("PyNumber_Add>binary_op1"), "handle");
}

TEST(stacks_without_the_language_stay_native_though_they_share_callers)
{
	const char *stacks[] = { PYTHON_START HANDLE, PYTHON_START, PYTHON_START HANDLE EVAL, NULL };
	for (int rotates = 0; rotates <= 1; rotates++)
		expect_folded_stacks(
			stacks, rotates,
			"handle\n"
			"_start;__libc_start_main;libc.so.6+0x27249;Py_BytesMain;_PyEval_EvalFrameDefault\n"
			"handle");
}

TEST(only_the_runtimes_of_a_stacks_languages_are_folded)
{
	const char *stacks[] = { PYTHON_START HANDLE HOTSPOT("JNI_CreateJavaVM"),
		                 PYTHON_START HANDLE HOTSPOT("jni_CallVoidMethod") JAVA("Shop.run", "Shop.java"),
		                 NULL };
	expect_folded_stacks(stacks, false, "handle;JNI_CreateJavaVM\nhandle;Shop.run");
}

TEST(a_truncated_stack_stays_marked)
{
	expect_folded("[truncated];" EVAL HANDLE EVAL, "[truncated];handle");
	expect_folded("[truncated];" LIBC("qsort") EVAL HANDLE, "[truncated];qsort;handle");
}

TEST(the_java_launcher_is_folded_and_the_jdks_native_libraries_stay)
{
	expect_folded(LIBC("clone3") LIBC("start_thread") IN_MODULE("JavaMain", "/usr/lib/jvm/lib/libjli.so")
	                      HOTSPOT("JavaCalls::call_helper") JAVA("Shop.main>Shop.pack", "Shop.java")
	                              IN_MODULE("deflate", "/usr/lib/jvm/lib/libzip.so"),
	              "Shop.main;Shop.pack;deflate");
}

TEST(v8_is_folded_and_the_libraries_in_nodes_file_stay)
{
	expect_folded(NODE("node::Start") NODE("uv_run") NODE("v8::Function::Call") NODE("Builtins_JSEntry")
	                      RENDER NODE("node+0x10") NODE("std::sort") JAVASCRIPT("hash", "/srv/app.js")
	                              NODE("Builtins_CallApiCallback") NODE("node::crypto::Hash::Update")
	                                      NODE("SHA256_Update") NODE("node+0x20"),
	              "render;hash;node::crypto::Hash::Update;SHA256_Update;node+0x20");
}

TEST(inlined_frames_are_folded_one_by_one)
{
	expect_folded(RENDER NODE("v8::Call>node::Read>v8::Local::Get>node::Copy"), "render;node::Read;node::Copy");
}

TEST(a_program_that_embeds_a_runtime_keeps_its_own_functions)
{
#define GAME(name) IN_MODULE(name, "/opt/game[python]")
	expect_folded(GAME("_start") LIBC("__libc_start_main") GAME("main") GAME("game+0x10") GAME("PyObject_Call")
	                      GAME("game+0x20") HANDLE IN_SOURCE("list_sort_impl", "/opt/game[python]",
	                                                         "/src/Objects/listobject.c") GAME("draw_sprite"),
	              "main;game+0x10;handle;draw_sprite");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cpython_is_folded_around_extensions_and_system_calls),
		cmocka_unit_test(the_self_time_of_the_interpreter_goes_to_the_function_that_it_runs),
		cmocka_unit_test(stacks_without_the_language_stay_native_though_they_share_callers),
		cmocka_unit_test(only_the_runtimes_of_a_stacks_languages_are_folded),
		cmocka_unit_test(a_truncated_stack_stays_marked),
		cmocka_unit_test(the_java_launcher_is_folded_and_the_jdks_native_libraries_stay),
		cmocka_unit_test(v8_is_folded_and_the_libraries_in_nodes_file_stay),
		cmocka_unit_test(inlined_frames_are_folded_one_by_one),
		cmocka_unit_test(a_program_that_embeds_a_runtime_keeps_its_own_functions),
	};
	return RUN_TESTS(tests);
}
