# Programs for the tests of unwinding without unwind tables. Their machine code is for x86-64.
ifneq ($(findstring x86_64,$(shell $(CC) -dumpmachine)),)
ASSEMBLY_PROGRAMS := $(addprefix $(BUILD)/workloads/assembly/,frames libraries)

workloads: $(ASSEMBLY_PROGRAMS)

$(BUILD)/tests/unit/unwind/test_assembly: | $(ASSEMBLY_PROGRAMS)

# The C code keeps frame pointers, so that following one from code that has none would skip a caller.
$(BUILD)/workloads/assembly/frames: $(addprefix tests/workloads/assembly/,frames.c frames.S) tests/workloads/workload.h
	@mkdir -p $(@D)
	@$(CC) -I. -D_GNU_SOURCE $(WARNINGS) -O2 -g -fno-omit-frame-pointer -fno-optimize-sibling-calls -Wl,-z,now \
		-o $@ $(filter-out %.h,$^)

$(BUILD)/workloads/assembly/libraries: tests/workloads/assembly/libraries.c tests/workloads/workload.h
	@mkdir -p $(@D)
	@$(CC) -I. -D_GNU_SOURCE $(WARNINGS) -O2 -g -fno-optimize-sibling-calls -o $@ $< -lcrypto -ldl
endif
