/* Presses Tab in each real shell, and looks at the arguments that spperf would then get. */
#include <sys/stat.h>

#include "tests/support/builder.h"
#include "tests/support/terminal.h"

#define HOSTILE_NAME "load $(touch owned); 'a' \"b\" `c` *: \\d!"

/*
 * Creates files and recordings to complete from, and a wrapper named spperf. The wrapper passes `__complete` on to the
 * real program, and otherwise prints its arguments.
 */
static void prepare_directory(void)
{
	run_ok("mkdir -p %s %s", scratch_path("bin"), scratch_path("symbols"));
	const char *script = text_of("#!/bin/sh\n[ \"$1\" != __complete ] || exec '%s' \"$@\"\n"
	                             "printf '<<'; printf '%%s|' \"$@\"; echo '>>'\n",
	                             built_path("spperf"));
	write_whole_file(scratch_path("bin/spperf"), script, strlen(script));
	chmod(scratch_path("bin/spperf"), 0755);
	write_whole_file(scratch_path("symphony"), "", 0);

	AUTO(builder_free) struct builder *usual = builder_create();
	thread_id thread = builder_thread(usual, 1, 1, "worker");
	builder_span(usual, thread, "request", 1, 2);
	builder_span(usual, thread, HOSTILE_NAME, 3, 4);
	builder_begin(usual, thread, "db::query", "SELECT * FROM users", 5);
	builder_end(usual, thread, 6);
	builder_add(usual, (struct event){ 7, EVENT_MARK, .thread = thread, .site = builder_site(usual, "requeued") });
	builder_save(usual, scratch_path("spperf.data"));
	AUTO(builder_free) struct builder *other = builder_create();
	builder_span(other, builder_thread(other, 1, 1, "worker"), "render", 1, 2);
	builder_save(other, scratch_path("other run.data"));
}

static void check_shell(const char *program, const char *options, const char *setup)
{
	require_program(program);
	prepare_directory();
	const char *completions = keep(realpath("completions", NULL));
	struct terminal shell =
		terminal_start(200, "cd %s && HOME=$PWD PATH=$PWD/bin:$PATH COMPLETIONS='%s' exec %s %s",
	                       scratch_path(""), completions, program, options);
	terminal_type(&shell, text_of("%s; spperf\n", setup));
	terminal_await(&shell, "|>>");

	const char *cases[][2] = {
		{ "expo\t", "export|" },
		{ "help doc\t", "help|doctor|" },
		{ "record --off-\t", "record|--off-cpu|" },
		{ "export -f fol\t", "export|-f|folded|" },
		{ "export --format=pp\t", "export|--format=pprof|" },
		{ "record -e page-f\t", "record|-e|page-faults|" },
		{ "info --span re\t", "info|--span|request|" },
		{ "info --span db::q\t", "info|--span|db::query|" },
		{ "info --span lo\t", "info|--span|" HOSTILE_NAME "|" },
		{ "info --span 'lo\t", "info|--span|" HOSTILE_NAME "|" },
		{ "info other\\ run.data --span re\t", "info|other run.data|--span|render|" },
		{ "info --tag SEL\t", "info|--tag|SELECT * FROM users|" },
		{ "info --thread wo\t", "info|--thread|worker|" },
		{ "info oth\t", "info|other run.data|" },
		{ "info --output=symp\t", "info|--output=symphony|" },
		{ "info --debug-dir sym\tx", "info|--debug-dir|symbols/x|" },
		{ "record -- sha512s\t", "record|--|sha512sum|" },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		terminal_type(&shell, text_of("spperf %s\n", cases[i][0]));
		terminal_await(&shell, "<<");
		assert_string_equal(terminal_await(&shell, ">>"), cases[i][1]);
	}
	terminal_type(&shell, "exit\n");
	terminal_finish(&shell);
	assert_int_equal(access(scratch_path("owned"), F_OK), -1);
}

TEST(bash_completes)
{
	check_shell("bash", "--norc", "source $COMPLETIONS/spperf.bash");
}

TEST(zsh_completes)
{
	check_shell("zsh", "-f", "fpath=($COMPLETIONS $fpath); autoload compinit; compinit -u -D");
}

TEST(fish_completes)
{
	check_shell("fish", "--no-config", "set fish_autosuggestion_enabled 0; source $COMPLETIONS/spperf.fish");
}

TEST(running_processes_are_offered_with_their_programs)
{
	const char *answer = run_ok("spperf __complete 'spperf record -p 1,%d'", getpid()).out;
	assert_contains(answer, text_of("\n1,%d\t%s\n", getpid(), text_of("%.79s", program_invocation_name)));
}

TEST(a_missing_or_endless_recording_offers_nothing)
{
	assert_int_equal(mkfifo(scratch_path("fifo"), 0600), 0);
	const char *paths[] = { scratch_path("fifo"), scratch_path("absent"), "Makefile" };
	for (size_t i = 0; i < COUNT_OF(paths); i++) {
		struct outcome outcome = run_ok("spperf __complete 'spperf info %s --span '", paths[i]);
		assert_string_equal(outcome.out, "words\n\n\n");
		assert_string_equal(outcome.err, "");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bash_completes),
		cmocka_unit_test(zsh_completes),
		cmocka_unit_test(fish_completes),
		cmocka_unit_test(running_processes_are_offered_with_their_programs),
		cmocka_unit_test(a_missing_or_endless_recording_offers_nothing),
	};
	return RUN_TESTS(tests);
}
