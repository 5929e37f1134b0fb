// For tests of --alloc. Each function named by_* allocates 5,000 bytes, and keeps them.
#include <memory>

static void *volatile seen;

struct Pooled {
	static void *operator new(std::size_t size_bytes)
	{
		return ::operator new(size_bytes);
	}
	char bytes[5000];
};

[[gnu::noinline]] void by_new()
{
	seen = new char[5000];
}

[[gnu::noinline]] void by_class_new()
{
	seen = new Pooled;
}

[[gnu::noinline]] void by_std_allocator()
{
	std::allocator<int> allocator;
	seen = std::allocator_traits<std::allocator<int>>::allocate(allocator, 1250);
}

int main()
{
	by_new();
	by_class_new();
	by_std_allocator();
}
