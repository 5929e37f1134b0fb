// For tests of --span-func on C++: overloads, a template, a function whose name gets an ABI tag, and exceptions that
// pass through probed functions. It takes no arguments. Two of its four calls of shop::order() throw, so it prints
// "caught 2".
#include <cstdio>
#include <stdexcept>
#include <string>

namespace shop
{

volatile int sink;

struct Guard {
	~Guard()
	{
		sink = sink + 1;
	}
};

[[gnu::noipa]] void check(int value)
{
	if (value % 2)
		throw std::runtime_error("odd");
}

[[gnu::noipa]] void check(const char *)
{
	sink = 0;
}

[[gnu::noipa]] void order(int value)
{
	Guard guard;
	check(value);
}

template <typename Amount> [[gnu::noipa]] void pay(Amount amount)
{
	sink = static_cast<int>(amount);
}

[[gnu::noipa]] std::string receipt(int value)
{
	return std::to_string(value);
}

} // namespace shop

int main()
{
	int caught = 0;
	for (int i = 0; i < 4; i++) {
		try {
			shop::order(i);
		} catch (const std::runtime_error &) {
			caught++;
		}
	}
	shop::check("text");
	shop::pay(1);
	shop::pay(2.5);
	shop::receipt(3);
	std::printf("caught %d\n", caught);
}
