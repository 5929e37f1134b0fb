/* What the step notes for each frame in the code cache (struct native_frame). */
#pragma once

#include <stdint.h>

/* The low 32 bits of a frame's note are its named_frame, which is 0 if the name is not known. */
#define NOTE_IS_GENERATED (UINT64_C(1) << 32)
#define NOTE_IS_STUB (UINT64_C(1) << 33)
/* The frame is of no interest to the user. */
#define NOTE_IS_HIDDEN (UINT64_C(1) << 34)
/* The bits from here on are an enum vm_activity. */
#define NOTE_ACTIVITY_SHIFT 35
