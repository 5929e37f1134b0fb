# The programs with planted causes of slow requests, for the accuracy suite and tests/e2e/test_root_causes.c.
PLANTED := $(BUILD)/workloads/planted
PLANTED_SOURCES := $(addprefix tests/workloads/planted/,main.c locks.c handoffs.c processes.c async.c resources.c)
PLANTED_BUILD = $(CC) -std=gnu11 -D_GNU_SOURCE -Iinclude $(WARNINGS) -O2 -g -fomit-frame-pointer \
	-fno-optimize-sibling-calls
PLANTED_PROGRAMS := $(addprefix $(PLANTED)/,planted libcatalog_markers.so) $(BUILD)/libspperf.so \
	$(if $(shell command -v javac),$(PLANTED)/Catalog.class)

workloads: $(PLANTED_PROGRAMS)

$(PLANTED)/planted: $(PLANTED_SOURCES) tests/workloads/planted/planted.h tests/workloads/workload.h include/spperf.h
	@mkdir -p $(@D)
	@echo "CC $@"
	@$(PLANTED_BUILD) -pthread -o $@ $(PLANTED_SOURCES)

$(PLANTED)/libcatalog_markers.so: tests/workloads/planted/catalog_markers.c include/spperf.h
	@mkdir -p $(@D)
	@$(PLANTED_BUILD) -shared -fPIC -o $@ $<

$(PLANTED)/Catalog.class: tests/workloads/planted/Catalog.java
	@mkdir -p $(@D)
	@javac -J-XX:TieredStopAtLevel=1 -d $(@D) $<
