/* Names the file, socket or cgroup that a BPF program has described in a struct object_record. */
#pragma once

#include "bpf/wait_records.h"

/* Fills the programs' table `call_objects`, which has 2 * CALL_NUMBER_LIMIT entries. */
void wait_object_fill_calls(uint8_t *call_objects);

/* Returns a new string that reads well after "waiting on", or NULL if the record names nothing. */
char *wait_object_name(const struct object_record *record);
