# Programs whose code does not come from where the kernel says: moved text, and JIT code across fork and exec.
ORIGINS := $(BUILD)/workloads/origins
ORIGINS_BUILD = $(CC) -std=gnu11 -D_GNU_SOURCE -Itests/workloads $(WARNINGS) -O2 -g -fno-optimize-sibling-calls

workloads: $(addprefix $(ORIGINS)/,moved forking_jit)

$(ORIGINS)/moved: tests/workloads/origins/moved.c $(wildcard tests/workloads/origins/*.h) tests/workloads/workload.h
	@mkdir -p $(@D)
	@$(ORIGINS_BUILD) -fomit-frame-pointer -o $@ $<

$(ORIGINS)/forking_jit: tests/workloads/origins/forking_jit.c $(wildcard tests/workloads/origins/*.h) \
		tests/workloads/workload.h
	@mkdir -p $(@D)
	@$(ORIGINS_BUILD) -fno-omit-frame-pointer -o $@ $<
