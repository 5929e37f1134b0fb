/*
 * For tests of --span-func on calls that end without returning. The argument names a scenario. Each scenario leaves a
 * call of leave(), spins in afterwards(), and calls last().
 */
#include <csetjmp>
#include <cstring>
#include <ucontext.h>

#include "../workload.h"

static sigjmp_buf landing;
static void *builtin_landing[5];

extern "C" {

FRAME void leave(void (*how)())
{
	how();
	__asm__ volatile("");
}

FRAME void afterwards()
{
	spin_us(50000);
}

FRAME void last()
{
	__asm__ volatile("");
}
}

static void jump()
{
	siglongjmp(landing, 1);
}

static void by_long_jump()
{
	if (!sigsetjmp(landing, 1))
		leave(jump);
	afterwards();
	last();
}

static void by_exception()
{
	try {
		leave([] { throw 1; });
	} catch (int) {
	}
	afterwards();
	last();
}

/* This jump calls no function that could be probed. */
static void by_builtin()
{
	if (!__builtin_setjmp(builtin_landing))
		leave([] { __builtin_longjmp(builtin_landing, 1); });
	afterwards();
	last();
}

/* Unlike the other scenarios, this one hits no probe after the jump. */
static void by_builtin_then_sleep()
{
	if (!__builtin_setjmp(builtin_landing))
		leave([] { __builtin_longjmp(builtin_landing, 1); });
	sleep_us(100000);
}

static void from_signal_stack()
{
	static char memory[1 << 16];
	stack_t stack = { memory, 0, sizeof(memory) };
	struct sigaction action = {};
	action.sa_handler = [](int) { leave(jump); };
	action.sa_flags = SA_ONSTACK;
	if (sigaltstack(&stack, nullptr) || sigaction(SIGUSR1, &action, nullptr))
		abort();
	if (!sigsetjmp(landing, 1))
		raise(SIGUSR1);
	afterwards();
	last();
}

static void in_coroutine(void (*function)())
{
	static char memory[1 << 18];
	static ucontext_t caller, coroutine;
	getcontext(&coroutine);
	coroutine.uc_stack = { memory, 0, sizeof(memory) };
	coroutine.uc_link = &caller;
	makecontext(&coroutine, function, 0);
	swapcontext(&caller, &coroutine);
}

int main(int argc, char **argv)
{
	const char *scenario = argc > 1 ? argv[1] : "";
	if (!strcmp(scenario, "builtin"))
		by_builtin();
	else if (!strcmp(scenario, "builtin_then_sleep"))
		by_builtin_then_sleep();
	else if (!strcmp(scenario, "signal_stack"))
		from_signal_stack();
	else
		in_coroutine(strcmp(scenario, "coroutine_exception") ? by_long_jump : by_exception);
}
