# libspperf, which offers the span markers as plain functions. It depends only on the public header.
PROBE_SONAME := libspperf.so.1
PROBE_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard src/probe/*.c))

all: $(BUILD)/libspperf.so $(BUILD)/libspperf.a

# Link-time optimization is off, so that every compiler can link the static library.
$(BUILD)/src/probe/%.o: src/probe/%.c include/spperf.h
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) -std=c99 -Iinclude $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -fno-lto -fPIC -c -o $@ $<

# -z nodelete keeps the library loaded, so that a process has one pool of buffers however often it calls dlopen().
$(BUILD)/$(PROBE_SONAME): $(PROBE_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(PROBE_SONAME) -Wl,-z,nodelete -o $@ $^

$(BUILD)/libspperf.so: $(BUILD)/$(PROBE_SONAME)
	ln -sf $(PROBE_SONAME) $@

$(BUILD)/libspperf.a: $(PROBE_OBJECTS)
	@rm -f $@
	$(AR) rcs $@ $^
