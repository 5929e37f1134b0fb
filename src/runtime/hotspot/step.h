/* Unwinds and names the frames in HotSpot's code cache. */
#pragma once

#include "runtime/hotspot/note.h"
#include "runtime/hotspot/sites.h"
#include "unwind/runtime_step.h"

enum step_outcome hotspot_step(struct vm_code *code, struct runtime_step *step);
