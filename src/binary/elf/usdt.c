#include "binary/elf/usdt.h"

#include "base/array.h"
#include "base/cursor.h"
#include "binary/elf/elf.h"

#define NOTE_OWNER "stapsdt"
#define NOTE_TYPE 3
#define NOTE_LIMIT_BYTES 4096

struct usdt_file_layout {
	const struct binary *binary;
	uint16_t machine;
	/*
	 * The current address of .stapsdt.base, or 0. A tool such as prelink moves sections without updating the notes.
	 * Each note has this section's original address, so the difference tells how far the probe has moved.
	 */
	uint64_t base_address;
};

/*
 * A breakpoint counts as a no-op too. If we could only map the file privately, the kernel writes other tracers'
 * breakpoints into our mapping as well.
 */
static bool is_no_op(const struct usdt_file_layout *layout, uint64_t file_offset, bool *is_wide)
{
	struct cursor file = binary_bytes(layout->binary);
	const uint8_t *code = file.at + file_offset;
	size_t size_bytes = file.left - file_offset;
	if (layout->machine == EM_AARCH64)
		return size_bytes >= 4 &&
		       (memcmp(code, "\x1f\x20\x03\xd5", 4) == 0 || memcmp(code, "\xa0\0\x20\xd4", 4) == 0);
	*is_wide = size_bytes >= 5 && memcmp(code, "\x0f\x1f\x44\0\0", 5) == 0;
	return code[0] == 0x90 || code[0] == 0xcc || *is_wide;
}

static void add_probe(ARRAY(struct usdt_probe) *probes, const struct usdt_file_layout *layout, const void *bytes,
                      size_t size_bytes)
{
	/* Parse a copy, since the file's owner can change the mapped bytes between our check and our use of them. */
	AUTO_FREE void *copy = memcpy(allocate(1, size_bytes + 1), bytes, size_bytes);
	struct cursor note = cursor_over(copy, size_bytes);
	struct usdt_probe probe = { .address = cursor_fixed(&note, 8) };
	uint64_t linked_base = cursor_fixed(&note, 8);
	probe.semaphore_address = cursor_fixed(&note, 8);
	const char *provider = cursor_string(&note);
	const char *name = cursor_string(&note);
	const char *arguments = cursor_string(&note);
	if (note.failed)
		return;

	uint64_t moved_by = layout->base_address && linked_base ? layout->base_address - linked_base : 0;
	probe.address += moved_by;
	if (!binary_file_offset_with_permission(layout->binary, probe.address, PF_X, &probe.file_offset) ||
	    !is_no_op(layout, probe.file_offset, &probe.is_wide))
		return;
	if (probe.semaphore_address) {
		probe.semaphore_address += moved_by;
		if (probe.semaphore_address % 2 ||
		    !binary_file_offset_with_permission(layout->binary, probe.semaphore_address, PF_W,
		                                        &probe.semaphore_file_offset))
			return;
	}
	probe.provider = copy_string(provider);
	probe.name = copy_string(name);
	probe.arguments = copy_string(arguments);
	arrput(*probes, probe);
}

ARRAY(struct usdt_probe) usdt_read_probes(const struct binary *binary)
{
	AUTO(elf_end) Elf *elf = binary_elf(binary);
	GElf_Ehdr file;
	if (!elf || binary_is_32_bit(binary) || !gelf_getehdr(elf, &file))
		return NULL;
	GElf_Shdr section;
	Elf_Scn *notes = elf_find_section(elf, ".note.stapsdt", &section);
	Elf_Data *data = notes && section.sh_type == SHT_NOTE ? elf_getdata(notes, NULL) : NULL;
	if (!data || !data->d_buf)
		return NULL;

	struct usdt_file_layout layout = { .binary = binary, .machine = file.e_machine };
	if (elf_find_section(elf, ".stapsdt.base", &section))
		layout.base_address = section.sh_addr;

	ARRAY(struct usdt_probe) probes = NULL;
	const char *bytes = data->d_buf;
	size_t at = 0, owner_at, body_at;
	GElf_Nhdr note;
	for (int i = 0; i < USDT_SITE_LIMIT && (at = gelf_getnote(data, at, &note, &owner_at, &body_at)); i++)
		if (note.n_type == NOTE_TYPE && note.n_namesz == sizeof(NOTE_OWNER) &&
		    note.n_descsz <= NOTE_LIMIT_BYTES && memcmp(bytes + owner_at, NOTE_OWNER, sizeof(NOTE_OWNER)) == 0)
			add_probe(&probes, &layout, bytes + body_at, note.n_descsz);
	if (binary_is_intact(binary))
		return probes;
	usdt_free_probes(probes);
	return NULL;
}

void usdt_free_probes(ARRAY(struct usdt_probe) probes)
{
	FOR_EACH(probe, probes) {
		free((char *)probe->provider);
		free((char *)probe->name);
		free((char *)probe->arguments);
	}
	arrfree(probes);
}

const struct usdt_probe *usdt_find_probe(ARRAY(struct usdt_probe) probes, const char *provider, const char *name)
{
	FOR_EACH(probe, probes) {
		if (strcmp(probe->provider, provider) == 0 && strcmp(probe->name, name) == 0)
			return probe;
	}
	return NULL;
}
