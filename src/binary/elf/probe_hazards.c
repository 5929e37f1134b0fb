/*
 * A file is taken to move its text if it calls mremap(), or mmap() and mprotect(), with certain constant arguments. The
 * calls are found by searching for their byte patterns at every offset, because disassembling a large program would
 * take seconds. The search never relies on where instructions begin or end, and yields no address to probe. A false
 * match only makes the recorder more cautious.
 */
#include "binary/elf/probe_hazards.h"

#include <string.h>
#include <sys/mman.h>

#include "base/array.h"
#include "binary/elf/elf.h"
#include "binary/elf/stubs.h"

/* The search for the instruction that loads a constant argument goes back this far from the call. */
#define ARGUMENT_DISTANCE_BYTES 64
/* Calls that are this close are taken to be steps of one operation. */
#define SAME_OPERATION_BYTES 512
/*
 * A file that defines mmap() itself is searched only if it is a static program, which has at most this many dynamic
 * symbols. With more, it is a C library or a dynamic loader, whose normal job is to map code.
 */
#define STATIC_PROGRAM_SYMBOL_LIMIT 8

enum memory_function {
	FUNCTION_OTHER,
	FUNCTION_MMAP,
	FUNCTION_MREMAP,
	FUNCTION_MPROTECT,
};

/*
 * An address through which code can call one of those functions: the function itself, its PLT entry, or its slot in the
 * GOT.
 */
struct memory_callee {
	uint64_t address;
	enum memory_function function;
};

static int32_t read_int32(const uint8_t *bytes)
{
	int32_t word;
	memcpy(&word, bytes, sizeof(word));
	return word;
}

#if defined(__x86_64__)

#define INSTRUCTION_ALIGNMENT 1
#define LONGEST_CALL_BYTES 6

/*
 * If the bytes at `offset` are `call *%register`, returns the address of the GOT slot from which that register was last
 * loaded. Otherwise returns 0. Compilers make such calls to a function that they call more than once.
 */
static uint64_t slot_of_register_call(const uint8_t *code, size_t offset, uint64_t address)
{
	if (code[offset] != 0xff || (code[offset + 1] & 0xf8) != 0xd0)
		return 0;
	uint8_t modrm = (code[offset + 1] & 7) << 3 | 5;
	for (size_t back = 7; back <= MIN(offset, SAME_OPERATION_BYTES); back++) {
		const uint8_t *load = code + offset - back;
		if ((load[0] & 0xfb) == 0x48 && load[1] == 0x8b && load[2] == modrm)
			return address - back + 7 + read_int32(load + 3);
	}
	return 0;
}

/*
 * If the bytes at `offset`, whose ELF address is `address`, look like a call or a jump, returns its destination or the
 * GOT slot that it goes through. Otherwise returns 0.
 */
static uint64_t destination_of(const uint8_t *code, size_t offset, uint64_t address)
{
	const uint8_t *call = code + offset;
	if ((call[0] & 0xfe) == 0xe8)
		return address + 5 + read_int32(call + 1);
	if (call[0] == 0xff && (call[1] == 0x15 || call[1] == 0x25))
		return address + 6 + read_int32(call + 2);
	return slot_of_register_call(code, offset, address);
}

/*
 * If the bytes look like a move of a constant into the register of argument 3 (edx) or 4 (ecx), returns the constant.
 * Otherwise returns 0.
 */
static uint32_t loaded_constant(const uint8_t *code, unsigned argument)
{
	uint32_t constant = code[0] == (argument == 3 ? 0xba : 0xb9) ? (uint32_t)read_int32(code + 1) : 0;
	/*
	 * Real flags have none of these bits, so the match is part of some other instruction. The bits above them may
	 * hold the size of a huge page.
	 */
	return constant & 0x03f00000 ? 0 : constant;
}

#else

#define INSTRUCTION_ALIGNMENT 4
#define LONGEST_CALL_BYTES 4

/*
 * If the instruction at `offset`, whose ELF address is `address`, is BL or B, returns its destination. Otherwise
 * returns 0.
 */
static uint64_t destination_of(const uint8_t *code, size_t offset, uint64_t address)
{
	uint32_t word = (uint32_t)read_int32(code + offset);
	return (word & 0x7c000000) == 0x14000000 ? address + ((int32_t)(word << 6) >> 4) : 0;
}

/* If the instruction is a MOVZ into the register of argument 3 (w2) or 4 (w3), returns its constant, or else 0. */
static uint32_t loaded_constant(const uint8_t *code, unsigned argument)
{
	uint32_t word = (uint32_t)read_int32(code);
	return (word & 0xffe0001f) == (0x52800000 | (argument - 1)) ? word >> 5 & 0xffff : 0;
}

#endif

static enum memory_function function_named(const char *name)
{
	if (!name || name[0] != 'm')
		return FUNCTION_OTHER;
	if (strcmp(name, "mmap") == 0 || strcmp(name, "mmap64") == 0)
		return FUNCTION_MMAP;
	if (strcmp(name, "mremap") == 0)
		return FUNCTION_MREMAP;
	return strcmp(name, "mprotect") == 0 ? FUNCTION_MPROTECT : FUNCTION_OTHER;
}

/*
 * The names of the imported symbols, indexed by dynamic symbol number. The symbols that the file defines have NULL. The
 * caller frees the array, but not the names.
 */
static ARRAY(const char *) list_imports(Elf *elf)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_find_section(elf, ".dynsym", &header);
	Elf_Data *symbols = section ? elf_getdata(section, NULL) : NULL;
	struct cursor names = elf_section_bytes(symbols ? elf_getscn(elf, header.sh_link) : NULL);
	ARRAY(const char *) imports = NULL;
	GElf_Sym symbol;
	for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
		bool is_import = symbol.st_shndx == SHN_UNDEF && symbol.st_name && symbol.st_name < names.left;
		arrput(imports, is_import ? (const char *)names.at + symbol.st_name : NULL);
	}
	return imports;
}

static bool has_segment(Elf *elf, uint32_t type)
{
	GElf_Phdr segment;
	for (int i = 0; i < PN_XNUM && gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == type)
			return true;
	return false;
}

static void add_callee(ARRAY(struct memory_callee) *callees, uint64_t address, const char *name)
{
	struct memory_callee callee = { address, function_named(name) };
	if (callee.function && (!*callees || arrlast(*callees).address != address))
		arrput(*callees, callee);
}

static void add_plt_entries(const struct binary *binary, Elf *elf, ARRAY(struct memory_callee) *callees)
{
	static const char *const sections[] = { ".plt", ".plt.sec", ".plt.got" };
	struct plt *plt = plt_create(binary);
	GElf_Shdr header;
	struct plt_entry entry;
	for (size_t i = 0; i < COUNT_OF(sections); i++) {
		uint64_t size_bytes = elf_section_bytes(elf_find_section(elf, sections[i], &header)).left;
		for (uint64_t offset = 0; offset < size_bytes; offset += 8)
			if (plt_find(plt, header.sh_addr + offset, &entry))
				add_callee(callees, entry.address, entry.name);
	}
	plt_free(plt);
}

/* Code that was built with -fno-plt calls directly through GOT slots. */
static void add_got_slots(Elf *elf, ARRAY(const char *) imports, ARRAY(struct memory_callee) *callees)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_find_section(elf, ".rela.dyn", &header);
	Elf_Data *table = section ? elf_getdata(section, NULL) : NULL;
	GElf_Rela relocation;
	for (int i = 0; gelf_getrela(table, i, &relocation); i++)
		if (GELF_R_SYM(relocation.r_info) < arrlenu(imports))
			add_callee(callees, relocation.r_offset, imports[GELF_R_SYM(relocation.r_info)]);
}

/*
 * Lists the addresses through which the file can call mmap(), mremap() and mprotect(). The list is empty if the file
 * cannot be one that moves text. The caller frees it.
 */
static ARRAY(struct memory_callee) list_callees(const struct binary *binary, Elf *elf)
{
	AUTO_ARRAY(const char *) imports = list_imports(elf);
	ARRAY(struct memory_callee) callees = NULL;
	unsigned imported = 0;
	FOR_EACH(name, imports)
		imported |= 1u << function_named(*name);
	if (imported & (1u << FUNCTION_MREMAP | 1u << FUNCTION_MPROTECT)) {
		add_plt_entries(binary, elf, &callees);
		add_got_slots(elf, imports, &callees);
	} else if (arrlen(imports) <= STATIC_PROGRAM_SYMBOL_LIMIT && !has_segment(elf, PT_INTERP)) {
		AUTO_ARRAY(struct function_symbol) functions = binary_functions(binary);
		FOR_EACH(function, functions)
			add_callee(&callees, function->address, function->name);
	}
	return callees;
}

static enum memory_function function_at(ARRAY(const struct memory_callee) callees, uint64_t address)
{
	FOR_EACH(callee, callees)
		if (callee->address == address)
			return callee->function;
	return FUNCTION_OTHER;
}

/*
 * The constant that was last loaded into an argument's register before the call at `offset`, or 0 if none is found.
 * Arguments count from 1.
 */
static uint32_t argument_of(const uint8_t *code, size_t offset, unsigned argument)
{
	uint32_t constant = 0;
	for (size_t back = INSTRUCTION_ALIGNMENT; !constant && back <= MIN(offset, ARGUMENT_DISTANCE_BYTES);
	     back += INSTRUCTION_ALIGNMENT)
		constant = loaded_constant(code + offset - back, argument);
	return constant;
}

static bool is_executable(uint32_t protection)
{
	return (protection | PROT_WRITE) == (PROT_READ | PROT_WRITE | PROT_EXEC);
}

/*
 * Looks for an mremap() to a fixed address, or for an anonymous mmap() at a fixed address close to an mprotect() that
 * allows execution.
 */
static bool replaces_code(const uint8_t *code, size_t size_bytes, uint64_t address,
                          ARRAY(const struct memory_callee) callees)
{
	size_t mapped_at = 0, made_executable_at = 0;
	for (size_t offset = 0; offset + LONGEST_CALL_BYTES <= size_bytes; offset += INSTRUCTION_ALIGNMENT) {
		uint64_t destination = destination_of(code, offset, address + offset);
		enum memory_function function = destination ? function_at(callees, destination) : FUNCTION_OTHER;
		if (!function)
			continue;
		uint32_t protection = argument_of(code, offset, 3), flags = argument_of(code, offset, 4);
		if (function == FUNCTION_MREMAP && flags == (MREMAP_MAYMOVE | MREMAP_FIXED))
			return true;
		if (function == FUNCTION_MMAP && flags & MAP_FIXED && flags & MAP_ANONYMOUS)
			mapped_at = offset;
		if (function == FUNCTION_MPROTECT && is_executable(protection))
			made_executable_at = offset;
		if (mapped_at && made_executable_at &&
		    offset - MIN(mapped_at, made_executable_at) < SAME_OPERATION_BYTES)
			return true;
	}
	return false;
}

static bool has_code_that_replaces_code(const struct binary *binary, Elf *elf)
{
	AUTO_ARRAY(struct memory_callee) callees = list_callees(binary, elf);
	GElf_Phdr segment;
	for (int i = 0; callees && i < PN_XNUM && gelf_getphdr(elf, i, &segment); i++) {
		size_t size_bytes = 0;
		const uint8_t *code = segment.p_type == PT_LOAD && segment.p_flags & PF_X
		                              ? binary_bytes_at(binary, segment.p_vaddr, &size_bytes)
		                              : NULL;
		if (code && replaces_code(code, size_bytes, segment.p_vaddr, callees))
			return true;
	}
	return false;
}

bool binary_has_text(const struct binary *binary, const char *text)
{
	AUTO(elf_end) Elf *elf = binary_elf(binary);
	GElf_Shdr header;
	struct cursor strings = elf_section_bytes(elf_find_section(elf, ".rodata", &header));
	return strings.left && memmem(strings.at, strings.left, text, strlen(text));
}

enum text_mover classify_text_mover(const struct binary *binary)
{
	AUTO(elf_end) Elf *elf = binary_elf(binary);
	/* Intel's iodlr library keeps the function that moves the text in this section, and Node.js does the same. */
	bool moves = binary_has_section(binary, "lpstub") || has_code_that_replaces_code(binary, elf);
	bool is_node = moves && binary_has_text(binary, "--use-largepages");
	binary_release_pages(binary);
	return is_node ? MOVES_TEXT_ON_REQUEST : moves ? MAY_MOVE_TEXT : MOVES_NO_TEXT;
}

bool is_single_process_program(const struct binary *binary)
{
	/* These match as substrings, so that they also cover vfork, posix_spawnp, execve and the like. */
	static const char *const risky_names[] = { "fork",   "Fork",  "clone",  "spawn",   "exec",
		                                   "system", "popen", "daemon", "syscall", "pthread_exit" };
	AUTO(elf_end) Elf *elf = binary_elf(binary);
	AUTO_ARRAY(const char *) imports = list_imports(elf);
	FOR_EACH(name, imports)
		for (size_t i = 0; *name && i < COUNT_OF(risky_names); i++)
			if (strstr(*name, risky_names[i]))
				return false;
	/* A Go program makes system calls directly, so its imports prove nothing. */
	return imports && has_segment(elf, PT_INTERP) && !binary_is_go(binary);
}

bool is_shared_library(const struct binary *binary)
{
	AUTO(elf_end) Elf *elf = binary_elf(binary);
	AUTO_ARRAY(const char *) imports = list_imports(elf);
	FOR_EACH(name, imports)
		if (*name)
			return !has_segment(elf, PT_INTERP);
	return false;
}
