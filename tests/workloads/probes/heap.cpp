// For tests of --alloc on C++. It takes no arguments. After one allocation that throws, each function named by_*
// allocates 32 MiB in total with a form of operator new, and deletes it unless its name ends in _kept.
#include <cstdint>
#include <cstdlib>
#include <new>

struct Block {
	char bytes[16384];
};

struct alignas(256) Aligned {
	char bytes[16384];
};

constexpr int COUNT = 2048;
volatile size_t too_much = SIZE_MAX / 4;

template <typename T> static inline T *use(T *block)
{
	asm volatile("" : "+r"(block) : : "memory");
	return block;
}

[[gnu::noinline]] void by_new()
{
	for (int i = 0; i < COUNT; i++)
		delete use(new Block);
}

[[gnu::noinline]] void by_new_array_kept()
{
	for (int i = 0; i < COUNT; i++)
		use(new char[sizeof(Block)]);
}

[[gnu::noinline]] void by_aligned_new()
{
	for (int i = 0; i < COUNT; i++)
		delete use(new Aligned);
}

[[gnu::noinline]] void by_nothrow_new()
{
	for (int i = 0; i < COUNT; i++)
		delete[] use(new (std::nothrow) char[sizeof(Block)]);
}

int main()
{
	try {
		use(new char[too_much]);
		return 1;
	} catch (const std::bad_alloc &) {
		by_new();
		by_new_array_kept();
		by_aligned_new();
		by_nothrow_new();
	}
}
