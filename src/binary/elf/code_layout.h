/* Where an ELF file keeps its machine code. The ranges are ELF addresses, sorted for ranges_find(). */
#pragma once

#include "binary/binary.h"
#include "binary/range_index.h"

/* The parts of the executable segments that have bytes in the file. The caller frees the array. */
ARRAY(struct range) list_code_segments(const struct binary *binary);

/* The sections that hold PLT entries, even in a debug file, which lacks their bytes. The caller frees the array. */
ARRAY(struct range) list_plt_sections(const struct binary *binary);
