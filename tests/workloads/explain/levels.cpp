/*
 * A game whose every 20th tick is slow. That tick runs core::load_level(), which allocates one block of 64 MiB and
 * sleeps for 150 ms in the standard library. The namespace has the name of a crate of Rust's standard library.
 */
#include <algorithm>
#include <chrono>
#include <spperf.h>
#include <thread>

#include "../workload.h"

namespace core
{
FRAME void load_level()
{
	void *volatile level = malloc(64 << 20);
	std::this_thread::sleep_for(std::chrono::milliseconds(150));
	free(level);
}

FRAME void update(int tick)
{
	const int ticks[] = { tick };
	std::for_each(ticks, ticks + 1, [](int number) {
		if (number % 20 == 10)
			load_level();
	});
	sleep_us(200);
}
} // namespace core

int main()
{
	for (int tick = 0; tick < 40; tick++) {
		SPPERF_SCOPE("tick");
		core::update(tick);
	}
}
