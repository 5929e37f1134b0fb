/* Tests how colliding names are lengthened, and which typed names match them. */
#include "model/distinct_names.h"
#include "model/name_match.h"
#include "tests/support/testing.h"

static function_id add_function(struct catalog *catalog, const char *name, const char *long_name, const char *file,
                                uint32_t flags)
{
	return catalog_add_named_function(
		catalog, 0, name, file,
		(struct name_details){ .long_name = catalog_add_string(catalog, long_name), .flags = flags });
}

static const char *name_of(const struct catalog *catalog, function_id id)
{
	return catalog_string(catalog, catalog_function(catalog, id)->name);
}

TEST(a_typed_name_may_leave_out_whole_parts_only)
{
	const char *name =
		"shop::(anonymous namespace)::Basket<std::pair<a::b, int>, 3>::weigh[abi:cxx11](int, char*) const";
	const char *const matching[] = {
		name, "weigh", "Basket::weigh", "shop::Basket::weigh", "weigh(int,char *)", "weigh(int, char*) const"
	};
	for (size_t i = 0; i < COUNT_OF(matching); i++)
		assert_true(name_abbreviates(matching[i], name));
	const char *const others[] = { "",  " ",           "eigh",    "weig",       "Basket",
		                       "b", "shop::weigh", "weigh()", "weigh(int)", "Basket<long>::weigh" };
	for (size_t i = 0; i < COUNT_OF(others); i++)
		assert_false(name_abbreviates(others[i], name));

	assert_true(name_abbreviates("operator<", "A<int>::operator<(A<int> const&)"));
	assert_false(name_abbreviates("operator<", "A::operator<<(int)"));
	assert_true(
		name_abbreviates("f::{lambda}::operator()", "f(int) const::{lambda(char)#2}::operator()(char) const"));
	assert_false(name_abbreviates("f::{lambda#1}::operator()", "f()::{lambda()#12}::operator()()"));
}

TEST(a_name_that_the_user_gave_to_a_span_is_never_lengthened_or_abbreviated)
{
	AUTO(catalog_free) struct catalog *catalog = catalog_create();
	struct site site = { .name = catalog_add_string(catalog, "db::query"),
		             .file = catalog_add_string(catalog, "a.c") };
	site_id first = catalog_add_site(catalog, site);
	site.file = catalog_add_string(catalog, "b.c");
	site_id second = catalog_add_site(catalog, site);
	distinct_names_assign(catalog);
	assert_int_equal(catalog_site(catalog, first)->name, site.name);
	assert_int_equal(catalog_site(catalog, second)->name, site.name);
	assert_true(site_matches(catalog, first, "db::query"));
	assert_false(site_matches(catalog, first, "query"));
}

TEST(a_static_function_gets_as_much_of_its_path_as_it_needs_and_a_global_one_none)
{
	AUTO(catalog_free) struct catalog *catalog = catalog_create();
	function_id net = add_function(catalog, "init", NULL, "/src/net/util.c", NAME_IS_PER_FILE);
	function_id disk = add_function(catalog, "init", NULL, "/src/disk/util.c", NAME_IS_PER_FILE);
	function_id global = add_function(catalog, "init", NULL, "/src/main.c", 0);
	function_id mains[] = { add_function(catalog, "main", NULL, "/sh/main.c", 0),
		                add_function(catalog, "main", NULL, "/env/env.c", 0) };
	distinct_names_assign(catalog);
	assert_string_equal(name_of(catalog, net), "init (net/util.c)");
	assert_string_equal(name_of(catalog, disk), "init (disk/util.c)");
	assert_string_equal(name_of(catalog, global), "init");
	assert_string_equal(name_of(catalog, mains[0]), "main");
	assert_string_equal(name_of(catalog, mains[1]), "main");
	assert_true(function_matches(catalog, net, "init (util.c)"));
	assert_false(function_matches(catalog, net, "init (disk/util.c)"));
	assert_false(function_matches(catalog, net, "init (til.c)"));
}

TEST(a_static_function_in_c_is_told_from_one_in_cpp)
{
	AUTO(catalog_free) struct catalog *catalog = catalog_create();
	function_id c = add_function(catalog, "init", NULL, "/src/a.c", NAME_IS_PER_FILE);
	function_id cpp = add_function(catalog, "init", "init()", "/src/b.cpp", NAME_IS_PER_FILE);
	distinct_names_assign(catalog);
	assert_string_equal(name_of(catalog, c), "init (a.c)");
	assert_string_equal(name_of(catalog, cpp), "init (b.cpp)");
}

TEST(one_function_that_is_described_in_different_ways_keeps_one_name)
{
	AUTO(catalog_free) struct catalog *catalog = catalog_create();
	const char *const paths[] = { "/src/include/util.h", "net/../include/util.h", "./util.h", NULL };
	function_id ids[COUNT_OF(paths) + 1] = { add_function(catalog, "min", NULL, "util.h", NAME_IS_PER_FILE) };
	for (size_t i = 0; i < COUNT_OF(paths); i++)
		ids[i + 1] = add_function(catalog, "min", "min(int)", paths[i], NAME_IS_PER_FILE);
	distinct_names_assign(catalog);
	for (size_t i = 0; i < COUNT_OF(ids); i++)
		assert_string_equal(name_of(catalog, ids[i]), "min");
}

TEST(random_functions_share_a_name_only_if_they_are_the_same_and_each_name_matches_its_function)
{
	const char *const parameters[] = { "()", "(int)", "(int) const", "(char*)" };
	const char *const paths[] = { "/a/x.c", "/b/x.c", "/a/y.c", "/c/a/ax.c", "/d/e/z.c", "/f/e/z.c" };
	unsigned seed = 1;
	for (int round = 0; round < 300; round++) {
		AUTO(catalog_free) struct catalog *catalog = catalog_create();
		function_id first = catalog_count(catalog, TABLE_FUNCTIONS);
		for (int left = 1 + rand_r(&seed) % 8; left; left--) {
			const char *name = rand_r(&seed) % 2 ? "n::f" : "g";
			const char *long_name = text_of("%s%s", name, parameters[rand_r(&seed) % COUNT_OF(parameters)]);
			add_function(catalog, name, long_name, paths[rand_r(&seed) % COUNT_OF(paths)],
			             NAME_IS_PER_FILE);
		}
		distinct_names_assign(catalog);
		for (function_id id = first; id < catalog_count(catalog, TABLE_FUNCTIONS); id++) {
			string_id short_name = catalog_function(catalog, id)->details.short_name;
			bool collides = false;
			for (function_id other = first; other < catalog_count(catalog, TABLE_FUNCTIONS); other++) {
				if (other == id)
					continue;
				assert_string_not_equal(name_of(catalog, id), name_of(catalog, other));
				collides |= catalog_function(catalog, other)->details.short_name == short_name;
			}
			assert_int_equal(catalog_function(catalog, id)->name != short_name, collides);
			assert_true(function_matches(catalog, id, catalog_string(catalog, short_name)));
		}
	}
}

TEST(builds_in_different_directories_are_compared_under_the_same_names)
{
	AUTO(catalog_free) struct catalog *old = catalog_create();
	AUTO(catalog_free) struct catalog *new = catalog_create();
	function_id before = add_function(old, "parse", "parse(int)", "/ci/1/a.c", NAME_IS_PER_FILE);
	function_id after = add_function(new, "parse", "parse(long)", "/ci/2/a.c", NAME_IS_PER_FILE);
	distinct_names_assign_alike(old, new);
	assert_string_equal(name_of(old, before), "parse");
	assert_string_equal(name_of(new, after), "parse");
}

static site_id add_site(struct catalog *catalog, const char *name, uint32_t flags)
{
	return catalog_add_site(catalog,
	                        (struct site){ .name = catalog_add_string(catalog, name), .details.flags = flags });
}

TEST(a_comparison_does_not_merge_a_span_with_a_function_of_the_same_recording)
{
	AUTO(catalog_free) struct catalog *old = catalog_create();
	AUTO(catalog_free) struct catalog *new = catalog_create();
	site_id scope = add_site(old, "update", 0), bare = add_site(old, "draw", 0);
	add_site(old, "Physics::update", NAME_OF_FUNCTION);
	add_site(new, "Physics::update", NAME_OF_FUNCTION);
	add_site(new, "Scene::draw", NAME_OF_FUNCTION);
	distinct_names_assign_alike(old, new);
	assert_string_equal(catalog_string(old, catalog_site(old, scope)->name), "update");
	assert_string_equal(catalog_string(old, catalog_site(old, bare)->name), "Scene::draw");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_typed_name_may_leave_out_whole_parts_only),
		cmocka_unit_test(a_name_that_the_user_gave_to_a_span_is_never_lengthened_or_abbreviated),
		cmocka_unit_test(a_static_function_gets_as_much_of_its_path_as_it_needs_and_a_global_one_none),
		cmocka_unit_test(a_static_function_in_c_is_told_from_one_in_cpp),
		cmocka_unit_test(one_function_that_is_described_in_different_ways_keeps_one_name),
		cmocka_unit_test(
			random_functions_share_a_name_only_if_they_are_the_same_and_each_name_matches_its_function),
		cmocka_unit_test(builds_in_different_directories_are_compared_under_the_same_names),
		cmocka_unit_test(a_comparison_does_not_merge_a_span_with_a_function_of_the_same_recording),
	};
	return RUN_TESTS(tests);
}
