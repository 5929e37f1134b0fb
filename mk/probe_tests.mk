# Programs and libraries with markers, built in the ways that the tests of spans need.
MODULES := tests/workloads/modules
MARKED := $(BUILD)/workloads/modules
MARKED_FLAGS := -Iinclude -O2 -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror
# Each is COMPILER-LINKER-MODE.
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

# lld lets two writable segments share a page of the file, which the semaphores must survive.
$(MARKED)/lib%.so: $(MODULES)/library.c include/spperf.h
	@mkdir -p $(@D)
	@gcc $(MARKED_FLAGS) -shared -fPIC -fuse-ld=$(if $(filter two,$*),bfd,lld) -DNAME='"$*"' \
		-DENTRY=call_$(if $(filter linked,$*),linked,plugin) -o $@ $<

$(MARKED)/host: $(MODULES)/host.c $(wildcard tests/workloads/*.h) $(MARKED)/liblinked.so
	@gcc -Iinclude -O2 -o $@ $< -L$(@D) -llinked -Wl,-rpath,'$$ORIGIN'

$(MARKED)/instrumented: $(MODULES)/instrumented.c $(BUILD)/libspperf.so
	@mkdir -p $(@D)
	@gcc -O2 -finstrument-functions -o $@ $< -L$(BUILD) -lspperf -Wl,-rpath,'$$ORIGIN/../..'

$(BUILD)/tidy/$(MODULES)/library.c.ok: TIDY_FLAGS += -DNAME='"one"' -DENTRY=call_plugin
