#include "query/code_origin.h"
#include "tests/support/language_stacks.h"
#include "tests/support/testing.h"

/* The paths are spelled as GCC, Clang, rustc and Go write them. A NULL file means no debug information. */
struct example {
	const char *module;
	const char *name;
	const char *file;
	enum code_origin origin;
};

static void check_examples(const struct example *examples, size_t count)
{
	AUTO(catalog_free) struct catalog *catalog = catalog_create();
	AUTO_FREE function_id *functions = NEW_ARRAY(function_id, count);
	for (size_t i = 0; i < count; i++) {
		struct module module = { .path = catalog_add_string(catalog, examples[i].module) };
		functions[i] = catalog_add_function(
			catalog, (struct function){ .name = catalog_add_string(catalog, examples[i].name),
		                                    .file = catalog_add_string(catalog, examples[i].file),
		                                    .module = catalog_add_module(catalog, module),
		                                    .details.flags = NAME_IS_PER_FILE });
	}
	AUTO(code_origins_free) struct code_origins *origins = code_origins_create(catalog);
	for (size_t i = 0; i < count; i++) {
		if (code_origin_of(origins, functions[i]) != examples[i].origin)
			fail_msg("%s in %s has origin %d, and not %d", examples[i].name, examples[i].module,
			         code_origin_of(origins, functions[i]), examples[i].origin);
	}
}

TEST(a_function_in_the_programs_own_source_is_the_applications_whatever_its_name)
{
	static const struct example examples[] = {
		{ "/opt/game", "core::rebuild", "/src/game/core/nav.cpp", ORIGIN_APPLICATION },
		{ "/opt/game", "std::hash<Tile>::operator()", "/src/game/tile.h", ORIGIN_APPLICATION },
		{ "/opt/game", "pthread_pool_run", "/src/game/pool.c", ORIGIN_APPLICATION },
		{ "/opt/game", "draw", "/src/game/include/c++/draw.h", ORIGIN_APPLICATION },
		{ "/opt/shop", "core::cart::total", "/src/shop/library/core/src/cart.rs", ORIGIN_APPLICATION },
	};
	check_examples(examples, COUNT_OF(examples));
}

TEST(inlined_library_code_is_told_by_its_source_file)
{
	static const struct example examples[] = {
		{ "/opt/a", "operator()<int>", "/usr/include/c++/12/bits/predefined_ops.h", ORIGIN_SYSTEM },
		{ "/opt/a", "f", "/usr/bin/../lib/gcc/x86_64-linux-gnu/12/../../../../include/c++/12/mutex",
		  ORIGIN_SYSTEM },
		{ "/opt/a", "g", "/usr/lib/llvm-14/bin/../include/c++/v1/vector", ORIGIN_SYSTEM },
		{ "/opt/a", "memcpy", "/usr/include/x86_64-linux-gnu/bits/string_fortified.h", ORIGIN_SYSTEM },
		{ "/opt/a", "boost::asio::run", "/usr/include/boost/asio/io_context.hpp", ORIGIN_DEPENDENCY },
		{ "/opt/b", "<u64>::rotate_left", "/rustc/59807616e1fa/library/core/src/num/uint_macros.rs",
		  ORIGIN_SYSTEM },
		{ "/opt/b", "alloc::vec::from_elem", "/usr/src/rustc-1.63.0/library/alloc/src/vec/mod.rs",
		  ORIGIN_SYSTEM },
		{ "/opt/b", "hashbrown::raw::grow", "/rust/deps/hashbrown-0.16.1/src/raw/mod.rs", ORIGIN_SYSTEM },
		{ "/opt/b", "serde_json::de::from_str",
		  "/home/ann/.cargo/registry/src/index-6f17d22bba15001f/serde_json-1.0.1/src/de.rs",
		  ORIGIN_DEPENDENCY },
	};
	check_examples(examples, COUNT_OF(examples));
}

TEST(the_root_of_go_is_found_from_its_runtime)
{
	static const struct example examples[] = {
		{ "/opt/a", "sort.Sort", "/home/ann/sdk/src/sort/sort.go", ORIGIN_SYSTEM },
		{ "/opt/a", "runtime.mapassign", "/home/ann/sdk/src/internal/runtime/maps/map.go", ORIGIN_SYSTEM },
		{ "/opt/a", "runtime.main", "/home/ann/sdk/src/runtime/proc.go", ORIGIN_SYSTEM },
		{ "/opt/a", "shop/sort.ByPrice", "/home/ann/shop/src/sort/price.go", ORIGIN_APPLICATION },
		{ "/opt/a", "example.org/db.Get", "/home/ann/go/pkg/mod/example.org/db@v1.2.0/get.go",
		  ORIGIN_DEPENDENCY },
		/* With -trimpath. */
		{ "/opt/b", "runtime.main", "runtime/proc.go", ORIGIN_SYSTEM },
		{ "/opt/b", "net/http.(*conn).serve", "net/http/server.go", ORIGIN_SYSTEM },
		{ "/opt/b", "main.handle", "shop/main.go", ORIGIN_APPLICATION },
		{ "/opt/b", "example.org/db.Get", "example.org/db@v1.2.0/get.go", ORIGIN_DEPENDENCY },
		/* A C program has no such root. */
		{ "/opt/c", "send_packet", "net/packet.c", ORIGIN_APPLICATION },
	};
	check_examples(examples, COUNT_OF(examples));
}

TEST(an_installed_program_and_its_private_libraries_are_the_application)
{
	static const struct example examples[] = {
		{ "/usr/bin/redis-server", "processCommand", NULL, ORIGIN_APPLICATION },
		{ "/usr/lib/postgresql/15/bin/postgres", "ProcSleep", NULL, ORIGIN_APPLICATION },
		{ "/usr/lib/postgresql/15/lib/plpgsql.so", "plpgsql_exec_function", NULL, ORIGIN_APPLICATION },
		{ "/usr/lib/x86_64-linux-gnu/libsqlite3.so.0.8.6", "sqlite3_step", NULL, ORIGIN_DEPENDENCY },
		{ "/usr/lib/x86_64-linux-gnu/shop/libcore.so", "check_out", NULL, ORIGIN_APPLICATION },
		{ "/usr/lib64/libpthreadpool.so.0", "run_pool", NULL, ORIGIN_DEPENDENCY },
		{ "/opt/bundle/lib/libc.so.6", "read", "read.c", ORIGIN_SYSTEM },
	};
	check_examples(examples, COUNT_OF(examples));
}

TEST(without_debug_information_only_names_that_the_language_reserves_count)
{
	static const struct example examples[] = {
		{ "/opt/game", "core::rebuild", NULL, ORIGIN_APPLICATION },
		{ "/opt/game", "alloc::Arena::grow", NULL, ORIGIN_APPLICATION },
		{ "/opt/game", "__pyx_pf_solve", NULL, ORIGIN_APPLICATION },
		/* A static function has the name of its unit from the symbol table. */
		{ "/opt/game", "std::__adjust_heap<int*>", "game.cpp", ORIGIN_SYSTEM },
		{ "/opt/game", "start_thread", "pthread_create.o", ORIGIN_SYSTEM },
		{ "/opt/game", "std::__introsort_loop<int*>", NULL, ORIGIN_SYSTEM },
		{ "/opt/shop", "core::slice::sort::quicksort", NULL, ORIGIN_SYSTEM },
		{ "/opt/shop", "std::rt::lang_start_internal", NULL, ORIGIN_SYSTEM },
		{ "/opt/shop", "<alloc::vec::Vec<shop::Item> as core::clone::Clone>::clone", NULL, ORIGIN_SYSTEM },
		{ "/opt/shop", "<&mut T as core::fmt::Debug>::fmt", NULL, ORIGIN_SYSTEM },
		{ "/opt/shop", "<u64>::_fmt", NULL, ORIGIN_SYSTEM },
		{ "/opt/shop", "<shop::Item as core::fmt::Display>::fmt", NULL, ORIGIN_APPLICATION },
		{ "/opt/shop", "<alloc::string::String as shop::Price>::price", NULL, ORIGIN_APPLICATION },
	};
	check_examples(examples, COUNT_OF(examples));
}

/* The origin of each of the stack's frames as a letter: A for application, D for dependency and S for system. */
static const char *origins_of(const char *text)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	AUTO_ARRAY(frame_id) frames = NULL;
	catalog_stack_frames(builder->catalog, builder_stack(builder, text), &frames);
	AUTO(code_origins_free) struct code_origins *origins = code_origins_create(builder->catalog);
	char *letters = keep(NEW_ARRAY(char, arrlenu(frames) + 1));
	FOR_EACH(frame, frames)
		letters[frame - frames] =
			"ADS"[code_origin_of(origins, catalog_frame(builder->catalog, *frame)->function)];
	return letters;
}

TEST(python_is_told_by_its_source_file)
{
	static const char stack[] =
		PYTHON("handle", "/srv/json/app.py") PYTHON("Flask.run", "/usr/lib/python3/dist-packages/flask/app.py")
			PYTHON("parse", "/srv/venv/lib/python3.12/site-packages/rare/parser.py")
				IN_MODULE("sum", "/srv/venv/lib/python3.12/site-packages/numpy/_core.so")
					PYTHON("dumps", "/opt/conda/lib/python3.13t/json/__init__.py")
						PYTHON("_find_and_load", "<frozen importlib._bootstrap>")
							IN_MODULE("scan", "/usr/lib/python3.11/lib-dynload/_json.so")
								IN_MODULE(FRAME_GIL_WAIT, "[python]") EVAL;
	assert_string_equal(origins_of(stack), "ADDDSSSSS");
}

TEST(java_is_told_by_its_package)
{
	static const char stack[] = JAVA("javashop.Cart.get", "") JAVA("com.google.shop.Cart.get", "")
		JAVA("com.google.common.cache.LocalCache.get", "") JAVA("org.springframework.web.Servlet.service", "")
			JAVA("kotlin.collections.Maps.get", "") JAVA("java.util.HashMap.get", "")
				JAVA("com.sun.net.httpserver.Filter.doFilter", "")
					JAVA("shop.Cart$$Lambda$14/0x800c01234.run", "") HOTSPOT("JVM_Sleep");
	assert_string_equal(origins_of(stack), "AADDDSSSS");
}

TEST(javascript_is_told_by_its_script)
{
	static const char stack[] =
		JAVASCRIPT("list", "file:///srv/shop.mjs") JAVASCRIPT("pad", "/srv/node_modules/left-pad/index.js")
			JAVASCRIPT("next", "/usr/share/nodejs/express/lib/router.js") JAVASCRIPT("emit", "node:events")
				NODE("SHA256_Update");
	assert_string_equal(origins_of(stack), "ADDSS");
}

TEST(an_installed_package_is_the_application_if_there_is_no_other)
{
	static const char stack[] = JAVASCRIPT("next", "/usr/lib/node_modules/shop/node_modules/express/router.js")
		JAVASCRIPT("list", "/usr/lib/node_modules/shop/index.js");
	assert_string_equal(origins_of(stack), "DA");
}

TEST(a_runtimes_file_is_not_system_code_if_it_is_the_program_or_all_that_is_known)
{
	assert_string_equal(origins_of(EVAL), "A");
	assert_string_equal(origins_of(IN_MODULE("draw", "/opt/game[python]") IN_MODULE(
				    "PyObject_Call", "/opt/game[python]") PYTHON("update", "/opt/game.py")),
	                    "ASA");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_function_in_the_programs_own_source_is_the_applications_whatever_its_name),
		cmocka_unit_test(inlined_library_code_is_told_by_its_source_file),
		cmocka_unit_test(the_root_of_go_is_found_from_its_runtime),
		cmocka_unit_test(an_installed_program_and_its_private_libraries_are_the_application),
		cmocka_unit_test(without_debug_information_only_names_that_the_language_reserves_count),
		cmocka_unit_test(python_is_told_by_its_source_file),
		cmocka_unit_test(java_is_told_by_its_package),
		cmocka_unit_test(javascript_is_told_by_its_script),
		cmocka_unit_test(an_installed_package_is_the_application_if_there_is_no_other),
		cmocka_unit_test(a_runtimes_file_is_not_system_code_if_it_is_the_program_or_all_that_is_known),
	};
	return RUN_TESTS(tests);
}
