// usage: costs malloc|realloc|new|call|usdt
//
// For tests/bench/uprobes.c. Repeats one operation, and prints its mean CPU time in microseconds. The operation is
// malloc and free, realloc, new and delete, a call of probed(), or the USDT probes costs:begin and costs:end.
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <sys/sdt.h>

constexpr int ROUNDS = 50000;

static inline void *use(void *block)
{
	asm volatile("" : "+r"(block) : : "memory");
	return block;
}

[[gnu::noipa]] void inner()
{
}

[[gnu::noipa]] void probed()
{
	inner();
	use(nullptr);
}

int main(int, char **arguments)
{
	char mode = *arguments[1];
	void *block = nullptr;
	std::clock_t start = std::clock();
	for (int i = 0; i < ROUNDS; i++) {
		if (mode == 'm') {
			std::free(use(std::malloc(64)));
		} else if (mode == 'r') {
			block = use(std::realloc(block, 64 + i % 2 * 64));
		} else if (mode == 'n') {
			operator delete(use(operator new(64)));
		} else if (mode == 'c') {
			probed();
		} else {
			DTRACE_PROBE1(costs, begin, static_cast<const char *>("SELECT 1"));
			DTRACE_PROBE(costs, end);
		}
	}
	std::printf("%f\n", 1e6 * double(std::clock() - start) / CLOCKS_PER_SEC / ROUNDS);
}
