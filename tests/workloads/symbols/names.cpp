// For tests of C++ symbols. It needs no arguments, and spins for 80 ms of CPU time in overloads, a template, a lambda,
// and an inlined method to which gcc gives no mangled name.
#include "../workload.h"

namespace shop
{
namespace
{
struct Till {
	__attribute__((always_inline)) void count(uint64_t iterations)
	{
		burn(iterations);
	}
};
} // namespace

template <typename Item, int Size> struct Basket {
	__attribute__((noinline)) static void weigh(uint64_t iterations)
	{
		Till().count(iterations);
	}
};

__attribute__((noinline)) void pay(int amount)
{
	Basket<long, 3>::weigh(amount);
}

__attribute__((noinline)) void pay(const char *voucher, int amount)
{
	auto redeem = [&]() __attribute__((always_inline))
	{
		burn(voucher[0] + amount);
	};
	redeem();
}
} // namespace shop

int main(int argument_count, char **arguments)
{
	while (clock_us(CLOCK_THREAD_CPUTIME_ID) < 80000) {
		shop::pay(argument_count * 300000);
		shop::pay(arguments[0], argument_count);
	}
}
