#include "tests/support/binaries.h"
#include "binary/functions.h"

#include <fcntl.h>
#include <netinet/in.h>

const char *build_in(const char *name, const char *format, ...)
{
	const char *directory = scratch_path(name);
	run_ok("S=\"$PWD/tests/workloads/symbols\" && mkdir -p %s && cd %s && %s", directory, directory,
	       (char *)keep(FORMAT_ARGUMENTS(format)));
	return directory;
}

struct binary *open_binary(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct binary *binary = NULL;
	assert_ok(binary_open(fd, &binary));
	return binary;
}

struct function_symbol nm_symbol(const char *path, const char *name)
{
	const char *line = run_ok("nm -S %s | grep -F -w -m1 '%s'", path, name).out;
	char *rest;
	uint64_t address = strtoull(line, &rest, 16);
	return (struct function_symbol){ .name = name, .address = address, .size_bytes = strtoull(rest, NULL, 16) };
}

const char *readelf_build_id(const char *path)
{
	return run_ok("readelf -n %s | awk '/Build ID/ { printf \"%%s\", $3 }'", path).out;
}

const char *names_at(struct symbols *symbols, uint64_t address)
{
	struct source_chain chain = symbols_resolve(symbols, address);
	const char *names = text_of("%s", chain.frames[0].function);
	for (size_t i = 1; i < chain.count; i++)
		names = text_of("%s;%s", names, chain.frames[i].function);
	return names;
}

const char *notices_of(struct debug_search *search)
{
	ARRAY(char *) notices = debug_search_take_notices(search);
	const char *text = "";
	FOR_EACH(notice, notices)
		text = text_of("%s%s\n", text, *notice);
	strings_free(notices);
	return text;
}

int listen_as_debug_server(const char *cache_name)
{
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size_bytes = sizeof(address);
	assert_int_equal(bind(fd, (struct sockaddr *)&address, size_bytes), 0);
	assert_int_equal(listen(fd, 8), 0);
	assert_int_equal(getsockname(fd, (struct sockaddr *)&address, &size_bytes), 0);
	setenv("DEBUGINFOD_URLS", text_of("http://127.0.0.1:%d", ntohs(address.sin_port)), 1);
	setenv("DEBUGINFOD_CACHE_PATH", scratch_path(cache_name), 1);
	setenv("no_proxy", "127.0.0.1", 1);
	return fd;
}

/* Some distributions set DEBUGINFOD_URLS in every shell, and no test may contact a real server. */
__attribute__((constructor)) static void unset_debuginfod_urls(void)
{
	unsetenv("DEBUGINFOD_URLS");
}
