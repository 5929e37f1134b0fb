#include "system/cpus.h"

#include <glob.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/shortage.h"
#include "system/procfs.h"

ARRAY(uint32_t) cpus_parse_list(const char *list)
{
	ARRAY(uint32_t) cpus = NULL;
	for (char *end; list && *list >= '0' && *list <= '9'; list = end + (*end == ',')) {
		uint32_t first = (uint32_t)strtoul(list, &end, 10);
		uint32_t last = *end == '-' ? (uint32_t)strtoul(end + 1, &end, 10) : first;
		for (uint32_t cpu = first; cpu <= last; cpu++)
			arrput(cpus, cpu);
	}
	return cpus;
}

ARRAY(uint32_t) cpus_online(void)
{
	AUTO_FREE char *list = read_kernel_file("/sys/devices/system/cpu/online");
	return cpus_parse_list(list);
}

struct error *cpus_read_online(ARRAY(uint32_t) *cpus)
{
	*cpus = cpus_online();
	if (*cpus)
		return NULL;
	return error_new("cannot tell which CPUs are online (%s)",
	                 is_shortage(errno) ? shortage_remedy(errno) : "mount /sys");
}

bool cpus_contain(ARRAY(const uint32_t) cpus, uint32_t cpu)
{
	FOR_EACH(member, cpus)
		if (*member == cpu)
			return true;
	return false;
}

double cpus_top_cycles_per_ns(void)
{
	AUTO_ARRAY(uint32_t) online = cpus_online();
	uint64_t top_khz = 0;
	FOR_EACH(cpu, online) {
		AUTO_FREE char *text = read_kernel_file("/sys/devices/system/cpu/cpu%u/cpufreq/cpuinfo_max_freq", *cpu);
		uint64_t khz = text ? strtoull(text, NULL, 10) : 0;
		top_khz = MAX(top_khz, khz);
	}
	return (double)top_khz / 1e6;
}

static bool list_holds(const char *path, uint32_t wanted)
{
	AUTO_FREE char *list = read_kernel_file("%s", path);
	AUTO_ARRAY(uint32_t) cpus = cpus_parse_list(list);
	return cpus_contain(cpus, wanted);
}

uint32_t cpus_hybrid_pmu(const char *devices, uint32_t cpu)
{
	/* Only core PMUs have a file named "cpus". */
	AUTO_FREE char *pattern = format_string("%s/*/cpus", devices);
	glob_t found;
	if (glob(pattern, 0, NULL, &found) != 0)
		return 0;
	uint32_t type = 0;
	for (size_t i = 0; found.gl_pathc > 1 && i < found.gl_pathc; i++) {
		const char *path = found.gl_pathv[i];
		if (!list_holds(path, cpu))
			continue;
		AUTO_FREE char *number = read_kernel_file("%.*stype", (int)(strlen(path) - strlen("cpus")), path);
		type = number ? (uint32_t)strtoul(number, NULL, 10) : 0;
	}
	globfree(&found);
	return type;
}
