/* How much of a process's arguments is read: all of them, or else their head and their tail. BPF uses these too. */
#pragma once

#define ARGUMENTS_HEAD_BYTES 4096
#define ARGUMENTS_TAIL_BYTES 12288
#define ARGUMENTS_LIMIT_BYTES (ARGUMENTS_HEAD_BYTES + ARGUMENTS_TAIL_BYTES)
