#include "system/privileges.h"

#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/array.h"
#include "base/cleanup.h"

static bool has_capability(unsigned capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	syscall(SYS_capget, &header, sets);
	return sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

bool has_cap_sys_admin(void)
{
	return has_capability(CAP_SYS_ADMIN);
}

bool has_tracing_capabilities(void)
{
	return has_cap_sys_admin() || (has_capability(CAP_BPF) && has_capability(CAP_PERFMON));
}

char *missing_capabilities(void)
{
	const struct {
		bool is_held;
		const char *name;
	} needs[] = {
		{ has_capability(CAP_SYS_ADMIN), "CAP_SYS_ADMIN" },
		{ has_capability(CAP_SYS_PTRACE), "CAP_SYS_PTRACE" },
		{ has_capability(CAP_DAC_READ_SEARCH) || has_capability(CAP_DAC_OVERRIDE), "CAP_DAC_READ_SEARCH" },
		{ has_capability(CAP_SETUID), "CAP_SETUID" },
		{ has_capability(CAP_SETGID), "CAP_SETGID" },
		{ has_capability(CAP_SYSLOG), "CAP_SYSLOG" },
	};
	char *list = NULL;
	for (size_t i = 0; i < COUNT_OF(needs); i++) {
		if (needs[i].is_held)
			continue;
		AUTO_FREE char *earlier = list;
		list = earlier ? format_string("%s, %s", earlier, needs[i].name) : copy_string(needs[i].name);
	}
	return list;
}
