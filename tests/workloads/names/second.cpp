// The second source file of the program in first.cpp. It is valid C too.
#include "names.h"

CALLED static void helper(void)
{
	WORK;
}

void call_second_helper(void)
{
	helper();
}
