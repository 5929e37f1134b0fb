/* Finds the function in which a marker of spperf.h was written, given only the address of its "FILE:LINE" string. */
#pragma once

#include "binary/elf/place_references.h"
#include "binary/symbols.h"

/* The markers of one binary. All zeros means that the binary has not been scanned for them yet. */
struct marker_code {
	ARRAY(struct place_reference) references;
	bool is_scanned;
};

/*
 * Like symbols_resolve(), for the marker whose string is at the ELF address `place`. If the binary has lines, the
 * innermost frame is the function in which the marker was written. The result has no name if the marker was not found.
 */
struct source_chain marker_code_resolve(struct marker_code *code, const struct binary *binary, struct symbols *symbols,
                                        uint64_t place);

void marker_code_deinit(struct marker_code *code);
