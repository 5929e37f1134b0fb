#include "binary/binary.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/array.h"
#include "binary/elf/mapped_file.h"
#include "binary/elf/sections.h"

#if defined(__x86_64__)
#define NATIVE_MACHINE EM_X86_64
#else
#define NATIVE_MACHINE EM_AARCH64
#endif

#define BUILD_ID_LIMIT_BYTES 64
#define NOTES_LIMIT_BYTES (1 << 20)
#define SEGMENT_LIMIT 4096
#define GO_SEARCH_LIMIT_BYTES (64 << 20)
#define NT_GO_BUILD_ID 4

/* A PT_LOAD segment, limited to the bytes that the file really has. */
struct load_segment {
	uint64_t address;
	uint64_t file_offset;
	uint64_t size_bytes;
	/* PF_R, PF_W and PF_X. */
	uint32_t permissions;
};

/* A copy of a few of the file's bytes, made when it was opened. binary_is_intact() compares the file with it. */
struct excerpt {
	size_t offset;
	size_t size_bytes;
	uint8_t bytes[64];
};

enum {
	EXCERPT_HEADER,
	EXCERPT_BUILD_ID,
	EXCERPT_ENTRY,
	EXCERPT_MIDDLE,
	EXCERPT_END,
	EXCERPT_COUNT
};

struct binary {
	atomic_uint references;
	/* NULL if `bytes` is a copy on the heap, and not a mapped file. */
	struct mapped_file *file;
	const uint8_t *bytes;
	size_t size_bytes;
	GElf_Ehdr header;
	ARRAY(struct load_segment) segments;
	char *build_id;
	bool has_go_note;
	struct excerpt excerpts[EXCERPT_COUNT];
};

char *build_id_to_hex(const uint8_t *bytes, size_t size_bytes)
{
	char *text = NEW_ARRAY(char, 2 * size_bytes + 1);
	for (size_t i = 0; i < size_bytes; i++)
		snprintf(text + 2 * i, 3, "%02x", bytes[i]);
	return text;
}

static void save_excerpt(struct binary *binary, int which, size_t offset)
{
	struct excerpt *excerpt = &binary->excerpts[which];
	excerpt->offset = MIN(offset, binary->size_bytes);
	excerpt->size_bytes = MIN(sizeof(excerpt->bytes), binary->size_bytes - excerpt->offset);
	memcpy(excerpt->bytes, binary->bytes + excerpt->offset, excerpt->size_bytes);
}

static void read_notes(struct binary *binary, Elf *elf, uint64_t file_offset, uint64_t size_bytes, uint64_t alignment)
{
	if (size_bytes > NOTES_LIMIT_BYTES)
		return;
	Elf_Data *data = elf_getdata_rawchunk(elf, file_offset, size_bytes, alignment == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
	GElf_Nhdr note;
	size_t name_at, value_at;
	for (size_t at = 0; data && (at = gelf_getnote(data, at, &note, &name_at, &value_at));) {
		const uint8_t *bytes = data->d_buf;
		if (note.n_type == NT_GO_BUILD_ID && note.n_namesz >= 3 && memcmp(bytes + name_at, "Go", 3) == 0)
			binary->has_go_note = true;
		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 && memcmp(bytes + name_at, "GNU", 4) == 0 &&
		    note.n_descsz >= 2 && note.n_descsz <= BUILD_ID_LIMIT_BYTES && !binary->build_id) {
			binary->build_id = build_id_to_hex(bytes + value_at, note.n_descsz);
			save_excerpt(binary, EXCERPT_BUILD_ID, file_offset + value_at);
		}
	}
}

static void read_segments(struct binary *binary, Elf *elf)
{
	GElf_Phdr header;
	for (int i = 0; i < SEGMENT_LIMIT && gelf_getphdr(elf, i, &header); i++) {
		if (header.p_type == PT_NOTE)
			read_notes(binary, elf, header.p_offset, header.p_filesz, header.p_align);
		if (header.p_type != PT_LOAD || header.p_offset >= binary->size_bytes || !header.p_filesz)
			continue;
		struct load_segment segment = { .address = header.p_vaddr,
			                        .file_offset = header.p_offset,
			                        .size_bytes =
			                                MIN(header.p_filesz, binary->size_bytes - header.p_offset),
			                        .permissions = header.p_flags };
		arrput(binary->segments, segment);
	}
}

/*
 * Looks for the build id in the note sections, if no segment had it. A debug file may have no segments, and Go's linker
 * puts the build id outside them.
 */
static void read_note_sections(struct binary *binary, Elf *elf)
{
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; !binary->build_id && (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_NOTE)
			read_notes(binary, elf, header.sh_offset, header.sh_size, header.sh_addralign);
}

static struct error *read_headers(struct binary *binary)
{
	if (binary->size_bytes < sizeof(Elf64_Ehdr) || memcmp(binary->bytes, ELFMAG, SELFMAG) != 0)
		return error_new("not an ELF file");
	save_excerpt(binary, EXCERPT_HEADER, 0);
	save_excerpt(binary, EXCERPT_END, binary->size_bytes - sizeof(binary->excerpts[0].bytes));
	AUTO(elf_end) Elf *elf = elf_from_bytes(binary_bytes(binary));
	if (!elf || !gelf_getehdr(elf, &binary->header))
		return error_new("its ELF header is damaged");

	read_segments(binary, elf);
	read_note_sections(binary, elf);
	/* Without a build id, two builds can have the same header, so more of the file must be compared. */
	if (!binary->build_id) {
		uint64_t entry_offset = 0;
		binary_file_offset(binary, binary->header.e_entry, &entry_offset);
		save_excerpt(binary, EXCERPT_ENTRY, entry_offset);
		save_excerpt(binary, EXCERPT_MIDDLE, binary->size_bytes / 2);
	}
	return NULL;
}

static struct error *binary_create(struct mapped_file *file, const uint8_t *bytes, size_t size_bytes,
                                   struct binary **out)
{
	AUTO(binary_free) struct binary *binary = NEW(struct binary);
	binary->references = 1;
	binary->file = file;
	binary->bytes = bytes;
	binary->size_bytes = size_bytes;
	TRY(read_headers(binary));
	*out = TAKE(binary);
	return NULL;
}

struct error *binary_open(int fd, struct binary **out)
{
	struct mapped_file *file;
	TRY(mapped_file_open(fd, &file));
	return binary_create(file, file->bytes, file->size_bytes, out);
}

struct error *binary_from_bytes(const void *bytes, size_t size_bytes, struct binary **out)
{
	/* Zeros follow the copy, as they follow a mapped file, so that a string at the very end is terminated. */
	uint8_t *copy = NEW_ARRAY(uint8_t, size_bytes + 16);
	if (size_bytes)
		memcpy(copy, bytes, size_bytes);
	return binary_create(NULL, copy, size_bytes, out);
}

struct error *binary_open_vdso(struct binary **out)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	if (!header)
		return error_new("this kernel provides no vDSO");
	/* Nothing states the vDSO's size, but its section headers come last. */
	return binary_from_bytes(header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize, out);
}

struct binary *binary_retain(struct binary *binary)
{
	if (binary)
		binary->references++;
	return binary;
}

void binary_free(struct binary *binary)
{
	if (!binary || --binary->references)
		return;
	if (binary->file)
		mapped_file_close(binary->file);
	else
		free((void *)binary->bytes);
	arrfree(binary->segments);
	free(binary->build_id);
	free(binary);
}

const char *binary_build_id(const struct binary *binary)
{
	return binary->build_id ? binary->build_id : "";
}

bool binary_is_32_bit(const struct binary *binary)
{
	return binary->header.e_ident[EI_CLASS] == ELFCLASS32;
}

bool binary_is_native(const struct binary *binary)
{
	return !binary_is_32_bit(binary) && binary->header.e_machine == NATIVE_MACHINE;
}

/* Searches the writable segments for the first bytes of what would be the section .go.buildinfo. */
static bool has_go_build_info(const struct binary *binary)
{
	static const char magic[] = "\xff Go buildinf:";
	size_t budget_bytes = GO_SEARCH_LIMIT_BYTES;
	FOR_EACH(segment, binary->segments) {
		size_t size_bytes = segment->permissions & PF_W ? MIN(segment->size_bytes, budget_bytes) : 0;
		if (memmem(binary->bytes + segment->file_offset, size_bytes, magic, strlen(magic)))
			return true;
		budget_bytes -= size_bytes;
	}
	return false;
}

bool binary_is_go(const struct binary *binary)
{
	/* A program that was linked with `-ldflags=-buildid=` has no Go note. */
	return binary->has_go_note || binary_has_section(binary, ".go.buildinfo") ||
	       binary_has_section(binary, ".gopclntab") ||
	       (!binary_has_section(binary, ".text") && has_go_build_info(binary));
}

bool binary_has_section(const struct binary *binary, const char *name)
{
	AUTO(elf_end) Elf *elf = binary_is_intact(binary) ? elf_from_bytes(binary_bytes(binary)) : NULL;
	GElf_Shdr header;
	return elf_find_section(elf, name, &header);
}

bool binary_is_intact(const struct binary *binary)
{
	for (const struct excerpt *excerpt = binary->excerpts; excerpt < binary->excerpts + EXCERPT_COUNT; excerpt++)
		if (memcmp(binary->bytes + excerpt->offset, excerpt->bytes, excerpt->size_bytes) != 0)
			return false;
	return !binary->file || !binary->file->truncated;
}

bool binary_mapping_address(const struct binary *binary, uint64_t file_offset, uint64_t size_bytes, uint64_t *address)
{
	uint64_t end = file_offset + MIN(size_bytes, UINT64_MAX - file_offset);
	const struct load_segment *best = NULL;
	uint64_t best_overlap = 0;
	FOR_EACH(segment, binary->segments) {
		uint64_t from = MAX(file_offset, segment->file_offset);
		uint64_t to = MIN(end, segment->file_offset + segment->size_bytes);
		if (from >= to)
			continue;
		/* An executable segment wins over any other, and then the largest overlap wins. */
		bool is_executable = segment->permissions & PF_X;
		if (!best ||
		    (is_executable == !!(best->permissions & PF_X) ? to - from > best_overlap : is_executable)) {
			best = segment;
			best_overlap = to - from;
		}
	}
	if (best)
		*address = best->address - best->file_offset + file_offset;
	return best;
}

const uint8_t *binary_bytes_at(const struct binary *binary, uint64_t address, size_t *size_bytes)
{
	FOR_EACH(segment, binary->segments) {
		uint64_t offset = address - segment->address;
		if (offset < segment->size_bytes) {
			*size_bytes = segment->size_bytes - offset;
			return binary->bytes + segment->file_offset + offset;
		}
	}
	*size_bytes = 0;
	return NULL;
}

struct cursor binary_cursor_at(const struct binary *binary, uint64_t address)
{
	size_t size_bytes = 0;
	const uint8_t *bytes = address ? binary_bytes_at(binary, address, &size_bytes) : NULL;
	return cursor_over(bytes, size_bytes);
}

bool binary_file_offset(const struct binary *binary, uint64_t address, uint64_t *file_offset)
{
	size_t size_bytes;
	const uint8_t *bytes = binary_bytes_at(binary, address, &size_bytes);
	if (bytes)
		*file_offset = bytes - binary->bytes;
	return bytes;
}

bool binary_file_offset_with_permission(const struct binary *binary, uint64_t address, uint32_t permission,
                                        uint64_t *file_offset)
{
	FOR_EACH(segment, binary->segments) {
		if (segment->permissions & permission && address - segment->address < segment->size_bytes) {
			*file_offset = segment->file_offset + (address - segment->address);
			return true;
		}
	}
	return false;
}

uint64_t binary_entry_address(const struct binary *binary)
{
	return binary->header.e_entry;
}

struct cursor binary_bytes(const struct binary *binary)
{
	return cursor_over(binary->bytes, binary->size_bytes);
}

void binary_release_pages(const struct binary *binary)
{
	if (binary->file)
		madvise((void *)binary->bytes, binary->size_bytes, MADV_DONTNEED);
}
