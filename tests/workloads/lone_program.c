/*
 * usage: lone_program [FILE]
 *
 * A program that never starts another process, so a recorder can confine its uprobes to this one. It prints "probed" or
 * "clean" (see breakpoints.h) and then "ready". It waits until FILE exists, if given, and calls handle() 10 times.
 */
#include "breakpoints.h"

int main(int count, char **arguments)
{
	puts(is_probed() ? "probed" : "clean");
	say_ready();
	if (count > 1)
		await_file(arguments[1]);
	handle_many(10);
	return 0;
}
