// For tests of --alloc. Each form of operator new fails in turn, by an exception that is caught some frames further
// out, and then a function that is deeper in the stack than the failed call allocates 1,000 bytes. Those are 8,000 in
// all.
#include <cstdint>
#include <cstdlib>
#include <new>

static void *volatile seen;
static volatile std::size_t too_much = SIZE_MAX / 4;

static void throw_bad_alloc()
{
	throw std::bad_alloc();
}

[[gnu::noinline]] static void in_vain(int form)
{
	const std::align_val_t alignment{ 64 };
	if (form == 0)
		seen = operator new(too_much);
	else if (form == 1)
		seen = operator new[](too_much);
	else if (form == 2)
		seen = operator new(too_much, alignment);
	else
		seen = operator new[](too_much, alignment);
	std::abort();
}

[[gnu::noinline]] static void after_failure()
{
	volatile char deep[4096];
	seen = std::malloc(1000);
	deep[0] = 0;
}

int main()
{
	for (int round = 0; round < 8; round++) {
		std::set_new_handler(round >= 4 ? throw_bad_alloc : nullptr);
		try {
			in_vain(round % 4);
		} catch (const std::bad_alloc &) {
			after_failure();
		}
	}
}
