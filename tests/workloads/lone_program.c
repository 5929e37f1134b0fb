/* Starts no process. Says whether it is probed, and calls handle() 10 times, once the file that it is given exists. */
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
