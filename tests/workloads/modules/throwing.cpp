// The C++ half of the program that linked.h describes, in strict C++11. An exception leaves two marked scopes, one in a
// template and one in an inline function, and must end both spans.
#include "linked.h"

template <int code> void fail()
{
	SPPERF_SCOPE("throws");
	inlined_twice();
	throw code;
}

inline void pass_on()
{
	SPPERF_FUNCTION();
	fail<1>();
}

void throw_and_catch()
{
	try {
		pass_on();
	} catch (int) {
		SPPERF_MARK("caught");
	}
}
