# `make` builds spperf and its libraries. The other goals are in mk/.
VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config

# Names for pkg-config. xxHash is compiled from its header, and is not linked.
HEADER_LIBRARIES := libxxhash
LIBRARIES := ck libbpf libdw libelf libzstd zlib liblzma yajl libprotobuf-c libcurl ncursesw libdebuginfod
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 $(if $(WERROR),-Werror)
# These two variables ask pkg-config on first use, so that `make setup` can run before the packages are installed.
LIBRARY_CFLAGS = $(eval LIBRARY_CFLAGS := \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags-only-I $(HEADER_LIBRARIES) $(LIBRARIES))))$(LIBRARY_CFLAGS)
LIBRARY_LIBS = $(eval LIBRARY_LIBS := $(shell $(PKG_CONFIG) --libs $(LIBRARIES)))$(LIBRARY_LIBS)
SOURCE_FLAGS = -std=gnu11 -fno-strict-aliasing -D_GNU_SOURCE -DSPPERF_VERSION='"$(VERSION)"' -Isrc -Iinclude -I. \
	-isystem $(BUILD)/generated $(LIBRARY_CFLAGS) $(WARNINGS)
# The libraries that are named here have no pkg-config file. scripts/check-libraries.sh lists them too.
LINK = $(CC) $(CFLAGS) $(LDFLAGS) -pthread -Wl,--as-needed -o $@ $(filter-out %.a,$^) $(filter %.a,$^) \
	$(LIBRARY_LIBS) -liberty -lunistring -lpfm -lZydis -lm $(LDLIBS)
CHECK_LIBRARIES = scripts/check-libraries.sh "$(PKG_CONFIG)" "$(HEADER_LIBRARIES) $(LIBRARIES)" \
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS)

# core.a holds everything that both spperf and the tests link. The allocator stays out, because it replaces malloc().
SOURCES := $(filter-out src/probe/% src/cli/main.c src/cli/allocator.c,$(sort $(shell find src -name "*.c")))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all check-libraries clean

# A file may use the variables of the files before it.
include $(patsubst %,mk/%.mk,generated marker_library workloads tests fuzz benchmarks vm runtimes lint install)

all: $(BUILD)/spperf

$(BUILD)/spperf: $(BUILD)/src/cli/main.o $(BUILD)/core.a $(BUILD)/src/cli/allocator.o
	$(LINK)

$(BUILD)/core.a: $(OBJECTS)
	@rm -f $@
	@$(AR) rcsT $@ $^

$(BUILD)/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(SOURCE_FLAGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

check-libraries:
	@$(CHECK_LIBRARIES)

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/src $(BUILD)/tests $(BUILD)/bpf -name '*.d' 2>/dev/null)
