# One program whose functions share their names, built in each way that decides where its names come from.
NAMES := tests/workloads/names
NAMES_gcc = g++ -g -Iinclude
NAMES_gcc-shifted = $(NAMES_gcc) -DSHIFT_LINES
NAMES_clang = clang++ -g -Iinclude
NAMES_no-dwarf = g++ -Iinclude
NAMES_header-1-gcc = g++ -g -Itests/data/header-1
NAMES_header-1-clang = clang++ -g -fno-pie -no-pie -Itests/data/header-1
NAMES_header-1-stripped = g++ -s -Itests/data/header-1
NAMES_instrumented = g++ -Iinclude -DSPPERF_DISABLE -finstrument-functions
NAMES_unmarked = g++ -Iinclude -DSPPERF_DISABLE
NAMES_BUILDS := gcc gcc-shifted clang no-dwarf header-1-gcc header-1-clang header-1-stripped instrumented unmarked

workloads: $(addprefix $(BUILD)/workloads/names/,$(NAMES_BUILDS) plain)

$(BUILD)/workloads/names/%: $(addprefix $(NAMES)/,first.cpp second.cpp names.h) include/spperf.h $(BUILD)/libspperf.so
	@mkdir -p $(@D)
	@echo "CC $@"
	@$(NAMES_$*) -O2 -Wl,--build-id -o $@ $(filter %.cpp,$^) -Wl,--as-needed -L$(BUILD) -lspperf -Wl,-rpath,'$$ORIGIN/../..'

$(BUILD)/workloads/names/plain: $(addprefix $(NAMES)/,plain.c second.cpp names.h) include/spperf.h
	@mkdir -p $(@D)
	@echo "CC $@"
	@gcc -O2 -g -Iinclude -o $@ $< -x c $(NAMES)/second.cpp
