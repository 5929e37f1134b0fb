/* Like first.cpp, in C: helper() runs 10 times here, and 11 times in second.cpp, which is to be compiled as C. */
#include "names.h"

CALLED static void helper(void)
{
	WORK;
}

int main(void)
{
	REPEAT(10, helper());
	REPEAT(11, call_second_helper());
}
