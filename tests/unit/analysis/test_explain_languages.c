/* Tests how explain and diff show functions of Python, Java and JavaScript. */
#include "analysis/diff/stable_name.h"
#include "analysis/explain/explain.h"
#include "query/interpreter_frames.h"
#include "report/explain.h"
#include "report/waits.h"
#include "tests/support/language_stacks.h"
#include "tests/support/testing.h"

#define SITE_PACKAGES "/srv/venv/lib/python3.11/site-packages/"
#define APP(name) PYTHON(name, "/srv/app.py") EVAL
#define FLASK(name) PYTHON(name, SITE_PACKAGES "flask/app.py") EVAL
#define ORM(name) PYTHON(name, SITE_PACKAGES "sqlalchemy/orm.py") EVAL
#define JSON(name) PYTHON(name, "/usr/lib/python3.11/json/__init__.py") EVAL
#define SERVER PYTHON_START APP("<module>:90") FLASK("Flask.run") FLASK("Flask.wsgi_app")
#define DISPATCH SERVER FLASK("Flask.dispatch_request")

#define REQUEST_COUNT 200
#define IS_SLOW(request) ((request) % 50 == 7)

static const char *explain_text(struct builder *builder, bool folds)
{
	struct recording *recording = builder_open(builder);
	if (folds)
		fold_interpreter_frames(recording);
	AUTO(query_free) struct query *query = NULL;
	assert_ok(query_create(recording, &(struct selection){ .span = "request" }, &query));
	AUTO(explanation_free) struct explanation *explanation = NULL;
	assert_ok(explain_query(query, NULL, &explanation));
	char *text = NULL;
	size_t length = 0;
	FILE *out = open_memstream(&text, &length);
	explain_print_text(&(struct printer){ .out = out }, query_catalog(query), explanation, NULL);
	struct json *json = json_start(out, JSON_COMPACT);
	explain_write_json(json, NULL, query_catalog(query), explanation, NULL);
	json_finish(json);
	fclose(out);
	return keep(text);
}

/* Every request spends 5 ms in `usual`, and a few spend another 40 ms in `slow`. */
static const char *explain_cpu(const char *usual, const char *slow, bool folds)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	thread_id thread = builder_thread(builder, 1, 1, "worker");
	for (int i = 0; i < REQUEST_COUNT; i++) {
		builder_span(builder, thread, "request", MS(50 * i), MS(50 * i + (IS_SLOW(i) ? 45 : 5)));
		builder_samples(builder, thread, usual, MS(50 * i), 5);
		builder_samples(builder, thread, slow, MS(50 * i + 5), IS_SLOW(i) ? 40 : 0);
	}
	return explain_text(builder, folds);
}

TEST(the_users_function_is_named_with_its_line_and_what_it_called)
{
	for (int folds = 0; folds <= 1; folds++) {
		const char *text =
			explain_cpu(DISPATCH APP("report:10"),
		                    DISPATCH APP("report:11") APP("render:30") JSON("dumps") JSON("encode"), folds);
		assert_contains(
			text, text_of("on CPU in report > %srender at app.py:30 (json.dumps)\n", folds ? "" : "… > "));
		assert_contains(text, "\"source\":{\"function\":\"render\",\"file\":\"/srv/app.py\",\"line\":30}");
	}
}

TEST(the_line_is_that_of_the_excess_and_not_the_hottest_one)
{
	assert_contains(explain_cpu(DISPATCH APP("report:10"), DISPATCH APP("report:14"), true),
	                "on CPU in report at app.py:14\n");
}

TEST(a_library_that_all_requests_use_is_shown_as_the_users_call)
{
	assert_contains(explain_cpu(DISPATCH APP("report:10") ORM("Query.all") ORM("execute"),
	                            DISPATCH APP("report:10") ORM("Query.all") ORM("load_rows"), true),
	                "on CPU in report at app.py:10 (Query.all)\n");
}

TEST(a_cause_in_the_framework_is_not_blamed_on_the_code_that_started_it)
{
	assert_contains(explain_cpu(DISPATCH APP("report:10"), SERVER FLASK("Flask.save_session"), true),
	                "Flask.wsgi_app > Flask.save_session\n");
}

TEST(an_application_in_site_packages_is_told_from_its_framework)
{
#define INSTALLED                                                                                                      \
	PYTHON_START PYTHON("<module>:8", "/srv/venv/bin/gunicorn") FLASK("Flask.wsgi_app")                            \
		PYTHON("report:10", SITE_PACKAGES "shop/views.py")
	assert_contains(explain_cpu(INSTALLED, INSTALLED ORM("Query.all") ORM("load_rows"), true),
	                "on CPU in report at views.py:10 (Query.all)\n");
}

TEST(a_collection_is_said_in_words)
{
#define ROUTE JAVASCRIPT("Layer.handle", "/srv/node_modules/express/layer.js") JAVASCRIPT("list:7", "/srv/shop.js")
	assert_contains(
		explain_cpu(ROUTE, ROUTE IN_MODULE(FRAME_COLLECTION, "[javascript]") NODE("v8::Heap::Sweep"), true),
		"collecting garbage in list at shop.js:7\n");
}

/* A few requests wait for 40 ms in `waiting`, while the thread "cache" is on the CPU in `holding`. */
static void add_waits(struct builder *builder, const char *usual, const char *waiting, const char *holding)
{
	thread_id worker = builder_thread(builder, 1, 2, "worker"), holder = builder_thread(builder, 1, 3, "cache");
	for (int i = 0; i < REQUEST_COUNT; i++) {
		builder_span(builder, worker, "request", MS(50 * i), MS(50 * i + (IS_SLOW(i) ? 45.1 : 5)));
		builder_samples(builder, worker, usual, MS(50 * i), 5);
		if (!IS_SLOW(i))
			continue;
		builder_samples(builder, holder, holding, MS(50 * i + 5), 40);
		builder_add(builder, (struct event){ .time_ns = MS(50 * i + 45),
		                                     .kind = EVENT_WAIT,
		                                     .wait_kind = WAIT_LOCK,
		                                     .thread = worker,
		                                     .peer = holder,
		                                     .stack = builder_stack(builder, waiting),
		                                     .weight = MS(40),
		                                     .duration_ns = MS(40) });
	}
}

static const char *explain_wait(const char *usual, const char *waiting, const char *holding)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	add_waits(builder, usual, waiting, holding);
	return explain_text(builder, true);
}

TEST(the_report_of_locks_names_the_gil)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	add_waits(builder, APP("report:10"),
	          APP("report:12") IN_MODULE(FRAME_GIL_WAIT, "[python]") LIBC("pthread_cond_timedwait"),
	          APP("refresh:50"));
	AUTO(query_free) struct query *query = NULL;
	assert_ok(query_create(builder_open(builder), &(struct selection){ .profile = "lock" }, &query));
	AUTO(lock_table_free) struct lock_table *table = NULL;
	assert_ok(lock_table_of_query(query, 10, &table));
	AUTO_FREE char *text = NULL;
	size_t length = 0;
	FILE *out = open_memstream(&text, &length);
	locks_print_text(&(struct printer){ .out = out }, table);
	fclose(out);
	assert_contains(text, "The GIL in process 1: 4 waits, 160 ms in all");
	assert_contains(text, "refresh at app.py");
}

TEST(a_wait_for_the_gil_is_said_in_words_with_the_holders_code)
{
	const char *text = explain_wait(DISPATCH APP("report:10"),
	                                DISPATCH APP("report:12") IN_MODULE(FRAME_GIL_WAIT, "[python]")
	                                        CPYTHON("take_gil") LIBC("pthread_cond_timedwait"),
	                                PYTHON_START APP("refresh:50") JSON("loads"));
	assert_contains(text, "waiting for the GIL in report at app.py:12\n");
	assert_contains(text, "held the GIL, and was on CPU in refresh at app.py:50 (json.loads)\n");
	assert_contains(text, "\"runtime_state\":\"gil\"");
}

TEST(a_wait_for_a_monitor_is_said_in_words_with_the_holders_code)
{
#define THREAD JAVA("java.lang.Thread.run:840", "java/lang/Thread.java")
#define GET THREAD JAVA("org.apache.catalina.Valve.invoke", "Valve.java") JAVA("shop.Cart.get:20", "shop/Cart.java")
	const char *text = explain_wait(GET, GET IN_MODULE(FRAME_MONITOR_WAIT, "[java]") LIBC("pthread_cond_wait"),
	                                THREAD JAVA("shop.Cart.rebuild:44", "shop/Cart.java")
	                                        JAVA("java.util.Arrays.sort", "A.java"));
	assert_contains(text, "waiting for a monitor in shop.Cart.get at Cart.java:20\n");
	assert_contains(text, "held the monitor, and was on CPU in shop.Cart.rebuild at Cart.java:44 "
	                      "(java.util.Arrays.sort)\n");
}

TEST(a_pause_leads_to_the_function_of_the_jvm_and_not_into_the_c_library)
{
	const char *text =
		explain_wait(GET, GET IN_MODULE(FRAME_COLLECTION_PAUSE, "[java]") LIBC("pthread_cond_wait"),
	                     HOTSPOT("VMThread::run") HOTSPOT("G1::compact") LIBC("memmove") LIBC("__memmove_avx"));
	assert_contains(text, "paused for garbage collection in shop.Cart.get at Cart.java:20\n");
	assert_contains(text, "was on CPU in VMThread::run > G1::compact (memmove)\n");
}

TEST(diff_ignores_the_numbers_of_generated_classes_and_nothing_else)
{
	static const char *const names[][2] = {
		{ "shop.Cart$$Lambda$14/0x0000000800c01234.run", "shop.Cart$$Lambda.run" },
		{ "shop.Cart$$Lambda/0x00007f12c4001200.run", "shop.Cart$$Lambda.run" },
		{ "java.lang.invoke.LambdaForm$MH/0x0000000800c0c400.invoke", "java.lang.invoke.LambdaForm$MH.invoke" },
		{ "jdk.proxy2.$Proxy31.find", "jdk.proxy2.$Proxy.find" },
		{ "shop.Cart$$EnhancerBySpringCGLIB$$9f3a1c.get", "shop.Cart$$EnhancerBySpringCGLIB$$.get" },
		{ "shop.Cart$ProxyFactory.get", "shop.Cart$ProxyFactory.get" },
		{ "shop.part.Wheel.cold", "shop.part.Wheel.cold" },
	};
	AUTO(builder_free) struct builder *builder = builder_create();
	struct catalog *catalog = builder->catalog;
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		stack_id stack = builder_stack(builder, text_of(JAVA("%s", "Cart.java"), names[i][0]));
		frame_id frame = catalog_location(catalog, catalog_stack(catalog, stack)->location)->frame;
		string_id name = stable_name(catalog, catalog_frame(catalog, frame)->function, catalog);
		assert_string_equal(catalog_string(catalog, name), names[i][1]);
	}
}

TEST(diff_matches_a_javascript_function_whose_line_has_moved)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	struct catalog *catalog = builder->catalog;
	stack_id stack = builder_stack(builder, JAVASCRIPT("(anonymous)", "/srv/shop.js"));
	function_id function =
		catalog_frame(catalog, catalog_location(catalog, catalog_stack(catalog, stack)->location)->frame)
			->function;
	catalog_rename_function(catalog, function, catalog_add_string(catalog, "(anonymous):17"));
	assert_string_equal(catalog_string(catalog, stable_name(catalog, function, catalog)), "(anonymous) (shop.js)");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_users_function_is_named_with_its_line_and_what_it_called),
		cmocka_unit_test(the_line_is_that_of_the_excess_and_not_the_hottest_one),
		cmocka_unit_test(a_library_that_all_requests_use_is_shown_as_the_users_call),
		cmocka_unit_test(a_cause_in_the_framework_is_not_blamed_on_the_code_that_started_it),
		cmocka_unit_test(an_application_in_site_packages_is_told_from_its_framework),
		cmocka_unit_test(a_collection_is_said_in_words),
		cmocka_unit_test(the_report_of_locks_names_the_gil),
		cmocka_unit_test(a_wait_for_the_gil_is_said_in_words_with_the_holders_code),
		cmocka_unit_test(a_wait_for_a_monitor_is_said_in_words_with_the_holders_code),
		cmocka_unit_test(a_pause_leads_to_the_function_of_the_jvm_and_not_into_the_c_library),
		cmocka_unit_test(diff_ignores_the_numbers_of_generated_classes_and_nothing_else),
		cmocka_unit_test(diff_matches_a_javascript_function_whose_line_has_moved),
	};
	return RUN_TESTS(tests);
}
