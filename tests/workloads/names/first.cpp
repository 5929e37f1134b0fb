// For tests of the names of spans and frames. Link it with second.cpp. Its functions share their names in every way
// that C++ allows. Each has SPPERF_FUNCTION() and uses CPU time, and runs a number of times that no other does, so a
// span's count tells which function it belongs to.
//
// With an argument, only one function of each pair runs. SHIFT_LINES moves all lines, as an edit does.
#include "names.h"

#ifdef SHIFT_LINES
#line 100
#endif

struct Physics {
	INLINED void update()
	{
		WORK;
	}
};

struct Audio {
	CALLED void update()
	{
		WORK;
	}
};

namespace shop
{
CALLED void pay(int)
{
	WORK;
}

CALLED void pay(double)
{
	WORK;
}

CALLED void refund(int)
{
	WORK;
}

template <typename Item> struct Basket {
	CALLED bool operator<(const Basket &) const
	{
		WORK;
		return true;
	}
};
} // namespace shop

// gcc gives these two no linkage names.
INLINED static void count(unsigned long)
{
	WORK;
}

INLINED static void count(Physics *)
{
	WORK;
}

CALLED static void helper()
{
	WORK;
}

CALLED static void tick(bool runs_both)
{
	auto early = []() INLINED_LAMBDA { WORK; };
	auto late = []() INLINED_LAMBDA { WORK; };
	REPEAT(12, early());
	REPEAT(runs_both * 13, late());
}

int main(int argument_count, char **)
{
	int runs_both = argument_count == 1;
	Physics physics;
	REPEAT(1, physics.update());
	REPEAT(runs_both * 2, Audio().update());
	REPEAT(3, shop::pay(1));
	REPEAT(runs_both * 4, shop::pay(1.0));
	REPEAT(5, shop::refund(1));
	REPEAT(6, (void)(shop::Basket<long>() < shop::Basket<long>()));
	REPEAT(runs_both * 7, (void)(shop::Basket<char>() < shop::Basket<char>()));
	REPEAT(8, count(1UL));
	REPEAT(runs_both * 9, count(&physics));
	REPEAT(10, helper());
	REPEAT(runs_both * 11, call_second_helper());
	tick(runs_both);
	REPEAT(7, SPPERF_SCOPE("shared"));
	REPEAT(7, SPPERF_SCOPE("shared"));
}
