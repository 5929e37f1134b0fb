# libspperf: the markers as plain functions. It needs only the public header.
PROBE_SONAME := libspperf.so.1
PROBE_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard src/probe/*.c))

all: $(BUILD)/libspperf.so $(BUILD)/libspperf.a

# Without link-time optimization, so that the archive suits every compiler.
$(BUILD)/src/probe/%.o: src/probe/%.c include/spperf.h
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) -std=c99 -Iinclude $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -fno-lto -fPIC -c -o $@ $<

# It is never unloaded, so that a process has one pool of buffers however often it opens the library.
$(BUILD)/$(PROBE_SONAME): $(PROBE_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(PROBE_SONAME) -Wl,-z,nodelete -o $@ $^

$(BUILD)/libspperf.so: $(BUILD)/$(PROBE_SONAME)
	ln -sf $(PROBE_SONAME) $@

$(BUILD)/libspperf.a: $(PROBE_OBJECTS)
	@rm -f $@
	$(AR) rcs $@ $^
