/*
 * A library for LD_PRELOAD that replaces the program's code with an anonymous copy before main() runs, as libraries
 * that put code on huge pages do. The recorder must recognize it, and delay its uprobes.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* dl_iterate_phdr() visits the program first, and returning 1 stops it before the libraries. */
static int move_program(struct dl_phdr_info *module, __attribute__((unused)) size_t size_bytes,
                        __attribute__((unused)) void *context)
{
	for (const ElfW(Phdr) *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum;
	     segment++) {
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		size_t before_bytes = segment->p_vaddr % (size_t)getpagesize(), bytes = before_bytes + segment->p_memsz;
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers. */
		char *code = (char *)(module->dlpi_addr + segment->p_vaddr - before_bytes);
		char *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		memcpy(copy, code, bytes);
		mprotect(copy, bytes, PROT_READ | PROT_EXEC);
		mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, code);
	}
	return 1;
}

__attribute__((constructor)) static void move_text(void)
{
	dl_iterate_phdr(move_program, NULL);
}
