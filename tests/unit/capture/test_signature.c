/* Tests the names of SPPERF_FUNCTION() spans. The signatures are the __PRETTY_FUNCTION__ of gcc 12 and clang 14. */
#include "capture/sources/markers/signature.h"
#include "tests/support/testing.h"

static const struct {
	const char *gcc, *clang, *name, *long_name;
} signatures[] = {
	{ "void n::{anonymous}::A::f(long unsigned int, const char*) const &",
	  "void n::(anonymous namespace)::A::f(unsigned long, const char *) const &", "n::(anonymous namespace)::A::f",
	  "n::(anonymous namespace)::A::f(unsigned long, const char*) const&" },
	{ "A::~A()", "A::~A()", "A::~A", "A::~A()" },
	{ "bool A::operator<(const A&)", "bool A::operator<(const A &)", "A::operator<", "A::operator<(const A&)" },
	{ "void A::operator()(int)", "void A::operator()(int)", "A::operator()", "A::operator()(int)" },
	{ "A* A::operator->()", "A *A::operator->()", "A::operator->", "A::operator->()" },
	{ "A::operator const char*()", "const char *A::operator const char *()", "A::operator const char*",
	  "A::operator const char*()" },
	{ "static void* A::operator new [](size_t)", "static void *A::operator new[](size_t)", "A::operator new[]",
	  "A::operator new[](size_t)" },
	{ "void A::operator<<(T) [with T = int]", "void A::operator<<(T) [T = int]", "A::operator<<",
	  "A::operator<<(int)" },
	{ "std::vector<T> B<T, N>::w(U, T*) [with U = unsigned int; T = long int; int N = 3]",
	  "std::vector<T> B<long, 3>::w(U, T *) [T = long, N = 3, U = unsigned int]", "B<long, 3>::w",
	  "B<long, 3>::w(unsigned int, long*)" },
	{ "void v(T ...) [with T = {int, double}]", "void v(T...) [T = <int, double>]", "v", "v(int, double)" },
	{ "void k() [with int N = 1]", "void k() [N = 1]", "k", "k() [N = 1]" },
	{ "void (* n::fp(int))(double)", "void (*n::fp(int))(double)", "n::fp", "n::fp(int)" },
	{ "decltype ((x < 1)) n::dt(T) [with T = int; decltype ((x < 1)) = bool]",
	  "<dependent type> n::dt(T) [T = int]", "n::dt", "n::dt(int)" },
	{ "tick(int)::<lambda()>::<lambda(int)> mutable",
	  "auto tick(int)::(anonymous class)::operator()()::(anonymous class)::operator()(int)",
	  "tick::{lambda}::operator()::{lambda}::operator()",
	  "tick(int)::{lambda}::operator()()::{lambda}::operator()(int)" },
	{ "void tick(int)::<unnamed struct>::u()", "void tick(int)::(anonymous struct)::u()", "tick::{unnamed type}::u",
	  "tick(int)::{unnamed type}::u()" },
};

TEST(both_compilers_give_a_function_the_same_names)
{
	for (size_t i = 0; i < 2 * COUNT_OF(signatures); i++) {
		AUTO_SIGNATURE_NAMES struct signature_names names =
			signature_parse(i % 2 ? signatures[i / 2].clang : signatures[i / 2].gcc);
		assert_string_equal(names.name, signatures[i / 2].name);
		assert_string_equal(names.long_name, signatures[i / 2].long_name);
	}
}

TEST(a_function_in_c_keeps_its_name)
{
	AUTO_SIGNATURE_NAMES struct signature_names names = signature_parse("parse_header");
	assert_string_equal(names.name, "parse_header");
	assert_null(names.long_name);
}

TEST(damaged_signatures_give_names_of_a_bounded_length)
{
	static const char letters[] = "<>()[]{}:;,=.&*~- T";
	unsigned seed = 1;
	for (int round = 0; round < 50000; round++) {
		size_t index = rand_r(&seed) % COUNT_OF(signatures);
		const char *whole = round % 2 ? signatures[index].clang : signatures[index].gcc;
		const char *start = whole + (round % 3 ? 0 : rand_r(&seed) % strlen(whole));
		AUTO_FREE char *text = strndup(start, round % 5 ? SIZE_MAX : 1 + rand_r(&seed) % strlen(start));
		for (int left = rand_r(&seed) % 4; left; left--)
			text[rand_r(&seed) % strlen(text)] = letters[rand_r(&seed) % strlen(letters)];
		AUTO_SIGNATURE_NAMES struct signature_names names = signature_parse(text);
		assert_between(strlen(names.name), 1, SIGNATURE_LIMIT);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(both_compilers_give_a_function_the_same_names),
		cmocka_unit_test(a_function_in_c_keeps_its_name),
		cmocka_unit_test(damaged_signatures_give_names_of_a_bounded_length),
	};
	return RUN_TESTS(tests);
}
