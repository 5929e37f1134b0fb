/* Reads CPython's str and bytes objects from a process. */
#pragma once

#include "model/python_frames.h"
#include "runtime/host.h"

/* The characters of a str, or the bytes of a bytes object. */
struct python_data {
	uint8_t *bytes;
	size_t size_bytes;
	/* 1, 2 or 4. */
	unsigned character_bytes;
};

/* These return false if the object cannot be read, or is implausible. Otherwise the caller frees `data->bytes`. */
bool python_read_string(struct runtime_host *host, const struct python_layout *layout, uint64_t address,
                        struct python_data *data);
bool python_read_bytes(struct runtime_host *host, const struct python_layout *layout, uint64_t address,
                       struct python_data *data);

/* The hash that BPF computes for the same object, for python_fingerprint(). */
uint64_t python_data_hash(const struct python_data *data);

/* Returns a new string in UTF-8. A surrogate that stands for an undecodable byte of a file name becomes that byte. */
char *python_data_text(const struct python_data *data);
