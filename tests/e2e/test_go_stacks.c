/* Tests that Go programs have names and complete stacks, however they are linked or stripped. */
#include "tests/support/binaries.h"
#include "tests/support/profile.h"

#define SOURCES "$S/../go_stacks"
#define GO_BUILD "O=$PWD && cd " SOURCES " && go build -buildvcs=false"

/* Zeroes e_shoff, and then e_shnum and e_shstrndx, in the ELF header of `program`. */
#define REMOVE_SECTION_HEADERS                                                                                         \
	"dd if=/dev/zero of=program bs=1 seek=40 count=8 conv=notrunc && "                                             \
	"dd if=/dev/zero of=program bs=1 seek=60 count=4 conv=notrunc"

/* The callers of main.Work in a Go program, and in a C program whose functions may have no names. */
#define IN_GO_PROGRAM "^[^;]+;runtime.goexit;runtime.main;main.main;"
#define IN_C_PROGRAM "^[^;]+;[^[;]+;([^;]+;){4}crosscall2;runtime.cgocallback;.*;main.enterGo;"

static const char *stacks_of(const char *directory, const char *arguments)
{
	return folded(record("--buffer-size 32M -- %s/program %s", directory, arguments), "");
}

/* Asserts that the stacks which match `among` have main.Work's callers, and then the frames that `phase` matches. */
static void check_phase(const char *profile, const char *callers, const char *among, const char *phase)
{
	assert_share(profile, among, text_of("%smain.Work;main.repeat;%s", callers, phase), 0.9);
}

static void check_go_phases(const char *profile, const char *callers)
{
	assert_share(profile, "", "^[^;]+;[^[]", 0.97);
	check_phase(profile, callers, "main.repeat;main.spin", "main.spin");
	check_phase(profile, callers, "runtime.callers.func1",
	            "main.listCallers;runtime.Callers;.*runtime.systemstack;");
	check_phase(profile, callers, ";time.now;", "main.readClock;");
	assert_share(profile, "runtime.newstack;runtime.copystack",
	             "^[^;]+;runtime.goexit;.*(main.descend;)+.*runtime.morestack;runtime.newstack;", 0.8);
	/* The scheduler works for no goroutine. */
	assert_share(profile, ";runtime.gosched_m", "^[^;]+;runtime.mcall;runtime.gosched_m", 1);
}

static void check_all_phases(const char *profile, const char *callers)
{
	check_go_phases(profile, callers);
	check_phase(profile, callers,
	            "runtime.asmcgocall;.*spin_in_c|\\[truncated\\].*spin_in_c|_spin_in_c;.*asmcgocall",
	            "main.callC.*;runtime.cgocall;runtime.asmcgocall");
	check_phase(profile, callers, ";main.calledBack;",
	            "main.callCThatCallsBack;.*;runtime.asmcgocall;([^;]+;)+crosscall2;runtime.cgocallback;");
}

/* Compiles the Go code only once, as an archive, and then runs `link` with the archive's path in $A. */
static const char *link_archive(const char *name, const char *link)
{
	static const char *archive;
	require_program("go");
	if (!archive)
		archive = build_in("archive", GO_BUILD " -buildmode=c-archive -o $O/go.a");
	return build_in(name, "A=%s/go.a && H=" SOURCES "/host/host.c && %s", archive, link);
}

TEST(a_program_without_cgo_build_id_or_section_headers)
{
	require_program("go");
	const char *directory = build_in("bare", "(export CGO_ENABLED=0 && " GO_BUILD " -ldflags='-s -w -buildid=' "
	                                         "-o $O/program) && " REMOVE_SECTION_HEADERS);
	check_go_phases(stacks_of(directory, ""), IN_GO_PROGRAM);
}

TEST(a_static_program_with_thread_local_variables)
{
	require_program("go");
	const char *directory = build_in("static", GO_BUILD " -ldflags='-w -extldflags=-static' -o $O/program");
	check_all_phases(stacks_of(directory, ""), IN_GO_PROGRAM);
}

TEST(a_stripped_position_independent_program_from_lld)
{
	require_program("ld.lld");
	const char *directory =
		link_archive("lld", "cc -fuse-ld=lld -pie -s -o program $H $A && " REMOVE_SECTION_HEADERS);
	check_all_phases(stacks_of(directory, ""), IN_C_PROGRAM);
}

TEST(a_stripped_shared_library_on_a_thread_that_has_its_own_signal_stack)
{
	require_program("ld.gold");
	const char *directory = link_archive("shared", "cc -fuse-ld=gold -shared -s -o libgo.so -Wl,--whole-archive $A "
	                                               "-Wl,--no-whole-archive && cc -o program $H $PWD/libgo.so");
	const char *path = record("--buffer-size 32M -- %s/program signal_stack", directory);
	/* The recorder learns that such a thread is Go's only from its first stacks, which are truncated. */
	double duration_ns = json_number_at(json_parse(run_ok("spperf info --json %s", path).out), "duration_ns");
	check_all_phases(folded(path, text_of("--from %.3fs", duration_ns / 4e9)), IN_C_PROGRAM);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_program_without_cgo_build_id_or_section_headers),
		cmocka_unit_test(a_static_program_with_thread_local_variables),
		cmocka_unit_test(a_stripped_position_independent_program_from_lld),
		cmocka_unit_test(a_stripped_shared_library_on_a_thread_that_has_its_own_signal_stack),
	};
	return RUN_TESTS(tests);
}
