# `make` builds spperf and its libraries. Each further job has its own file in mk/.
VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config

LIBRARIES := ck libxxhash libbpf libdw libelf libzstd zlib liblzma yajl libprotobuf-c libcurl ncursesw
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 $(if $(WERROR),-Werror)
# Both are looked up on first use, so that `make setup` can run before the packages are there.
LIBRARY_CFLAGS = $(eval LIBRARY_CFLAGS := \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags-only-I $(LIBRARIES))))$(LIBRARY_CFLAGS)
LIBRARY_LIBS = $(eval LIBRARY_LIBS := $(shell $(PKG_CONFIG) --libs $(LIBRARIES)))$(LIBRARY_LIBS)
SOURCE_FLAGS = -std=gnu11 -fno-strict-aliasing -D_GNU_SOURCE -DSPPERF_VERSION='"$(VERSION)"' -Isrc -Iinclude -I. \
	-isystem $(BUILD)/generated $(LIBRARY_CFLAGS) $(WARNINGS)
LINK = $(CC) $(CFLAGS) $(LDFLAGS) -pthread -Wl,--as-needed -o $@ $(filter-out %.a,$^) $(filter %.a,$^) \
	$(LIBRARY_LIBS) -liberty -lunistring -lpfm -lZydis -lm $(LDLIBS)

SOURCES := $(filter-out src/probe/% src/cli/main.c,$(sort $(shell find src -name "*.c")))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
# Headers made by the build, which a source may include.
GENERATED :=

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean

include $(sort $(wildcard mk/*.mk))

all: $(BUILD)/spperf

$(BUILD)/spperf: $(BUILD)/src/cli/main.o $(BUILD)/core.a
	$(LINK)

$(BUILD)/core.a: $(OBJECTS)
	@rm -f $@
	@$(AR) rcsT $@ $^

$(BUILD)/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(SOURCE_FLAGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/src $(BUILD)/tests $(BUILD)/bpf -name '*.d' 2>/dev/null)
