#include "tests/support/json.h"
#include "tests/support/process.h"

static const char program[] = "#include <spperf.h>\n"
			      "#include <time.h>\n"
			      "int main(void)\n"
			      "{\n"
			      "	spperf_begin(\"outer\");\n"
			      "	while (clock() < CLOCKS_PER_SEC / 10)\n"
			      "		for (volatile int i = 0; i < 100000; i++);\n"
			      "	spperf_end();\n"
			      "}\n";

/* `-o all` keeps root from rebuilding anything in the build directory. */
static void make(const char *arguments)
{
	run_ok("umask 077 && MAKEFLAGS= make -o all BUILD=%s %s", built_path("."), arguments);
}

/* Builds a program against the installed header and library, and records and exports it outside the checkout. */
static void record_and_export_with(const char *root, const char *prefix)
{
	const char *directory = text_of("%s-job", root);
	run_ok("mkdir %s", directory);
	write_whole_file(text_of("%s/app.c", directory), program, strlen(program));
	const char *libraries = text_of("$(dirname $(find %s -name libspperf.so))", root);
	run_ok("cd %s && export PATH=%s%s/bin:/usr/bin:/bin LD_LIBRARY_PATH=%s && "
	       "cc -o app app.c $(PKG_CONFIG_SYSROOT_DIR=%s PKG_CONFIG_LIBDIR=%s/pkgconfig pkg-config --cflags --libs "
	       "spperf) && "
	       "spperf record -- ./app && spperf export",
	       directory, root, prefix, libraries, root, libraries);
	assert_contains(run_ok("readelf -d %s/app", directory).out, "[libspperf.so.1]");
	yajl_val export = json_parse_file(text_of("%s/spperf.speedscope.json", directory));
	assert_non_null(json_find(export, "shared.frames", "name", "main"));
	assert_non_null(json_find(export, "shared.frames", "name", "outer"));
}

TEST(an_installed_copy_records_and_exports_and_uninstalls_completely)
{
	require_root();
	const char *root = scratch_path("staged");
	make(text_of("install DESTDIR=%s PREFIX=/opt/sp", root));
	record_and_export_with(root, "/opt/sp");
	assert_string_equal(run_ok("find %s ! -perm -o+r", root).out, "");
	make(text_of("uninstall DESTDIR=%s PREFIX=/opt/sp", root));
	assert_string_equal(run_ok("find %s ! -type d", root).out, "");
}

TEST(a_prefix_may_hold_a_space)
{
	const char *variables = text_of("DESTDIR='%s' PREFIX='/my tools'", scratch_path("a root"));
	make(text_of("install %s", variables));
	assert_contains(run_ok("PKG_CONFIG_LIBDIR='%s' pkg-config --cflags spperf",
	                       scratch_path("a root/my tools/lib/pkgconfig"))
	                        .out,
	                "-I/my\\ tools/include");
	make(text_of("uninstall %s", variables));
	assert_string_equal(run_ok("find '%s' ! -type d", scratch_path("a root")).out, "");
}

TEST(the_package_lists_its_dependencies_and_records_and_exports)
{
	require_root();
	require_program("dpkg-shlibdeps");
	make(text_of("deb DEB_FOLDER=%s", scratch_path("deb")));
	const char *package = text_of("%s/spperf_" SPPERF_VERSION "_*.deb", scratch_path("deb"));
	const char *depends = run_ok("dpkg-deb --field %s Depends", package).out;
	assert_contains(depends, "libbpf");
	assert_contains(depends, "libdw");
	run_ok("dpkg-deb --extract %s %s", package, scratch_path("unpacked"));
	record_and_export_with(scratch_path("unpacked"), "/usr");
}

TEST(each_command_has_a_page_that_renders_cleanly_with_every_option_of_its_help)
{
	require_program("groff");
	const char *directory = scratch_path("man");
	run_ok("spperf __manual %s", directory);
	struct outcome overview = run_ok("groff -ww -man -Tascii -P-cbou %s/spperf.1", directory);
	assert_string_equal(overview.err, "");
	char *commands = keep(
		copy_string(run_ok("spperf --help | sed -n '/^Commands/,/^$/s/^  \\([a-z][a-z]*\\) .*/\\1/p'").out));
	assert_contains(commands, "record\n");
	for (char *command; *(command = strsep(&commands, "\n"));) {
		assert_contains(overview.out, text_of("spperf-%s(1)", command));
		struct outcome page = run_ok("groff -ww -man -Tascii -P-cbou %s/spperf-%s.1", directory, command);
		assert_string_equal(page.err, "");
		char *options = keep(copy_string(
			run_ok("spperf %s --help | grep -o -e '--[a-z-]*' | grep -vx -e --help", command).out));
		while (options)
			assert_contains(page.out, strsep(&options, "\n"));
	}
}

/* A header that does not compile hides the installed one, which imitates a system without Zydis. */
TEST(a_missing_zydis_stops_the_build_with_one_message)
{
	const char *headers = scratch_path("headers");
	run_ok("mkdir -p %s/Zydis && echo '#error not installed' >%s/Zydis/Zydis.h", headers, headers);
	struct outcome outcome = run("MAKEFLAGS= make -s BUILD=%s CPPFLAGS=-I%s", scratch_path("build"), headers);
	assert_int_equal(outcome.status, 2);
	assert_contains(outcome.err, "cannot build spperf: these libraries are missing: libZydis (run 'make setup'");
	assert_lacks(outcome.err, "not installed");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_installed_copy_records_and_exports_and_uninstalls_completely),
		cmocka_unit_test(a_prefix_may_hold_a_space),
		cmocka_unit_test(the_package_lists_its_dependencies_and_records_and_exports),
		cmocka_unit_test(each_command_has_a_page_that_renders_cleanly_with_every_option_of_its_help),
		cmocka_unit_test(a_missing_zydis_stops_the_build_with_one_message),
	};
	return RUN_TESTS(tests);
}
