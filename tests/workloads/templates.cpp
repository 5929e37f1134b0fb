// Input for clang++, which tests and benchmarks record as an example of a large real program. These templates take
// seconds to compile, and give the compiler deep stacks. The code itself is never run.
#include <map>
#include <regex>
#include <string>

std::map<std::string, int> count_matches(const std::string &text, const std::string &pattern)
{
	std::map<std::string, int> counts;
	const std::regex expression(pattern);
	for (std::sregex_iterator match(text.begin(), text.end(), expression), end; match != end; ++match)
		counts[match->str()]++;
	return counts;
}
