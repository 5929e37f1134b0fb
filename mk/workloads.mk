# The programs and libraries that the tests record or inspect, and `make demo`.
.PHONY: workloads demo

# The example server. `make demo` records it, and exports the recording for speedscope.
DEMO_SUDO = $(if $(filter 0,$(shell id -u)),,sudo)

workloads: $(BUILD)/examples/server

$(BUILD)/examples/server: examples/server.c include/spperf.h
	@mkdir -p $(@D)
	$(CC) -Iinclude $(WARNINGS) -O2 -g -fno-optimize-sibling-calls -pthread -o $@ $<

demo: all $(BUILD)/examples/server
	$(DEMO_SUDO) $(BUILD)/spperf record --off-cpu -- $(BUILD)/examples/server 4
	$(BUILD)/spperf spans
	$(BUILD)/spperf explain --span request
	$(BUILD)/spperf export

# Programs and libraries with span markers, built in each of the ways that the tests of spans need.
MODULES := tests/workloads/modules
MARKED := $(BUILD)/workloads/modules
MARKED_FLAGS := -Iinclude -O2 -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror
# Each word is COMPILER-LINKER-MODE, and LINKING_MODE holds the flags of a mode.
LINKINGS := gcc-bfd-gc gcc-gold-gc gcc-bfd-lto gcc-bfd-static gcc-bfd-debug clang-lld-gc clang-lld-lto clang-lld-thin \
	gcc-bfd-disabled
LINKING_gc := -ffunction-sections -fdata-sections -Wl,--gc-sections
LINKING_lto := $(LINKING_gc) -flto
LINKING_thin := $(LINKING_gc) -flto=thin
LINKING_static := $(LINKING_gc) -static -s
LINKING_debug := -O0 -fno-pie -no-pie
LINKING_disabled := -DSPPERF_DISABLE
linking_part = $(word $1,$(subst -, ,$*))
linking_command = $(call linking_part,1) $(MARKED_FLAGS) $(LINKING_$(call linking_part,3)) \
	$(if $(filter clang,$(call linking_part,1)),-Qunused-arguments)

workloads: $(addprefix $(MARKED)/,host libone.so libtwo.so libheader-1.so instrumented $(LINKINGS:%=linked-%))

workloads: $(addprefix $(BUILD)/workloads/,libmarked.so libmarked.so.kept)

$(BUILD)/workloads/marked_header_1: tests/workloads/marked.c

$(MARKED)/libheader-1.so: $(MODULES)/library.c
	@mkdir -p $(@D)
	@gcc -Itests/data/header-1 -O2 -shared -fPIC -DNAME='"old"' -DENTRY=call_plugin -o $@ $<

$(BUILD)/workloads/libmarked.so $(BUILD)/workloads/libmarked.so.kept: $(MODULES)/plugin.c include/spperf.h
	@mkdir -p $(@D)
	@$(CC) $(MARKED_FLAGS) -shared -fPIC -o $@ $<

$(MARKED)/linked-%: $(addprefix $(MODULES)/,linked.c throwing.cpp linked.h) include/spperf.h
	@mkdir -p $(@D)
	@echo "CC $@"
	@$(linking_command) -std=c++11 -c -o $@.o $(MODULES)/throwing.cpp
	@$(linking_command) -std=c99 -fuse-ld=$(call linking_part,2) -o $@ $< $@.o -lstdc++

# lld lets two writable segments share a page of the file, and the USDT semaphores must work with that layout too.
$(MARKED)/lib%.so: $(MODULES)/library.c include/spperf.h
	@mkdir -p $(@D)
	@gcc $(MARKED_FLAGS) -shared -fPIC -fuse-ld=$(if $(filter two,$*),bfd,lld) -DNAME='"$*"' \
		-DENTRY=call_$(if $(filter linked,$*),linked,plugin) -o $@ $<

$(MARKED)/host: $(MODULES)/host.c $(wildcard tests/workloads/*.h) $(MARKED)/liblinked.so
	@gcc -Iinclude -O2 -o $@ $< -L$(@D) -llinked -Wl,-rpath,'$$ORIGIN'

$(MARKED)/instrumented: $(MODULES)/instrumented.c $(BUILD)/libspperf.so
	@mkdir -p $(@D)
	@gcc -O2 -finstrument-functions -o $@ $< -L$(BUILD) -lspperf -Wl,-rpath,'$$ORIGIN/../..'

# The preloaded library with which tests imitate other kernels and PMUs.
workloads: $(BUILD)/workloads/pretend.so

$(BUILD)/workloads/pretend.so: tests/workloads/shim/pretend.c
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) -std=gnu11 -D_GNU_SOURCE $(WARNINGS) -O2 -g -shared -fPIC -o $@ $< -ldl

# Each C file directly in tests/workloads is one program.
WORKLOADS := $(patsubst tests/workloads/%.c,$(BUILD)/workloads/%,$(wildcard tests/workloads/*.c))

workloads: $(WORKLOADS)

# Whatever CFLAGS says, these are built like a distribution's binaries: optimized, and without frame pointers.
$(BUILD)/workloads/%: tests/workloads/%.c $(wildcard tests/workloads/*.h include/*.h)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) -std=gnu11 -D_GNU_SOURCE -Iinclude $(WARNINGS) -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls \
		-pthread -o $@ $< -ldl

# The stacks workload again, with frame pointers.
workloads: $(BUILD)/workloads/stacks-framed

$(BUILD)/workloads/stacks-framed: tests/workloads/stacks.c tests/workloads/workload.h
	@mkdir -p $(@D)
	@$(CC) -D_GNU_SOURCE $(WARNINGS) -O2 -g -fno-omit-frame-pointer -fno-optimize-sibling-calls -pthread -o $@ $<

# The program that the unwinder's tests single-step through. SHAPES_NAME is the compiler command for shapes-NAME.
UNWIND_TESTS := $(BUILD)/tests/unit/unwind
SHAPES_optimized = $(CC)
SHAPES_static = $(CC) -static
SHAPES_debug-frame = $(CC) -g -fno-asynchronous-unwind-tables -fno-unwind-tables -no-pie
SHAPES_no-cfi = $(CC) -fno-asynchronous-unwind-tables -fno-unwind-tables
SHAPES_lld = clang -fuse-ld=lld
SHAPES_gold = $(CC) -fuse-ld=gold
SHAPES_musl = musl-gcc -static
SHAPES_signed = $(CC) -mbranch-protection=pac-ret+leaf+bti
SHAPES_BUILDS = optimized static debug-frame no-cfi $(if $(findstring x86_64,$(shell $(CC) -dumpmachine)),lld gold musl,signed)

$(UNWIND_TESTS)/test_stepping: | $(SHAPES_BUILDS:%=$(UNWIND_TESTS)/shapes-%)

$(UNWIND_TESTS)/shapes-%: tests/unit/unwind/programs/shapes.c tests/workloads/workload.h
	@mkdir -p $(@D)
	@$(SHAPES_$*) -I. $(WARNINGS) -O2 -fomit-frame-pointer -pthread -o $@ $<

# The programs for --alloc, --span-func and --span-usdt that are built in advance, for the VM guests and the benchmark.
$(BUILD)/probed/%: tests/workloads/probes/%.c tests/workloads/workload.h
	@mkdir -p $(@D)
	@$(CC) $(WARNINGS) -O2 -g -pthread -o $@ $<

# Workloads with build rules of their own.
include $(wildcard tests/workloads/*/rules.mk)
