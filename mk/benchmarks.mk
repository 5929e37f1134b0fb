# `make bench` measures every goal of docs/performance.md, one benchmark after another. With -k it continues after a
# benchmark misses its goal. `make bench-NAME` runs one benchmark. A cmocka program in tests/bench needs no link rule.
RUN_BENCH = SPPERF_BUILD=$(abspath $(BUILD)) TIME_LIMIT=1800 scripts/run-tests.sh --privileged
BENCHMARKS := $(addprefix bench-,reading compare exporting markers recording memory symbols unwind uprobes \
	pgbench accuracy requests runtimes)

.PHONY: bench $(BENCHMARKS) bench-soak tracy

bench: $(BENCHMARKS)

ifneq ($(filter bench,$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif

$(BUILD)/tests/bench/%: $(BUILD)/tests/bench/%.o $(BUILD)/support.a $(BUILD)/core.a
	@$(LINK) -lcmocka

# The time and memory that the reading commands take on large recordings.
bench-reading: all $(BUILD)/tests/bench/reading $(BUILD)/tests/bench/synthesize
	@$(RUN_BENCH) $(BUILD)/tests/bench/reading

# spperf compared with other profilers.
bench-compare: all workloads $(BUILD)/bench/loops $(BUILD)/bench/marker_loop $(BUILD)/tests/bench/compare/compare
	@$(RUN_BENCH) $(BUILD)/tests/bench/compare/compare

$(BUILD)/tests/bench/compare/compare: $(BUILD)/tests/bench/compare/profilers.o

$(BUILD)/bench/loops: tests/bench/compare/loops.c tests/workloads/workload.h
	@mkdir -p $(@D)
	@$(CC) -I. $(WARNINGS) -O2 -g -fomit-frame-pointer -pthread -o $@ $<

bench-exporting: all $(addprefix $(BUILD)/tests/bench/,exporting synthesize) $(NODE_MODULES)/.package-lock.json
	@$(RUN_BENCH) $(BUILD)/tests/bench/exporting

$(BUILD)/tests/bench/exporting: $(BUILD)/tests/browser/browser.o

# The cost of the span markers. They are compared with Tracy's client if it is under TRACY_PREFIX, where `make tracy`
# installs it from conda-forge.
TRACY_PREFIX ?= $(BUILD)/tracy
TRACY_LOOP = $(if $(wildcard $(TRACY_PREFIX)/include/tracy),$(BUILD)/bench/tracy_loop)

bench-markers: all $(BUILD)/tests/bench/markers $(BUILD)/bench/marker_loop $(TRACY_LOOP)
	@$(RUN_BENCH) $(BUILD)/tests/bench/markers

$(BUILD)/bench/marker_loop: tests/bench/marker_loop.c include/spperf.h
	@mkdir -p $(@D)
	$(CC) -Iinclude $(WARNINGS) -O2 -g -o $@ $<

$(BUILD)/bench/tracy_loop: tests/bench/marker_loop.c
	@mkdir -p $(@D)
	$(CXX) -O2 -DTRACY_ENABLE -I$(TRACY_PREFIX)/include/tracy -x c++ -o $@ $< \
		-L$(TRACY_PREFIX)/lib -Wl,-rpath,$(abspath $(TRACY_PREFIX))/lib -lTracyClient

tracy:
	micromamba create -y -p $(abspath $(TRACY_PREFIX)) -c conda-forge tracy-profiler-client

bench-recording: $(BUILD)/tests/bench/recording_speed
	@$<

bench-memory: all workloads $(BUILD)/tests/bench/memory
	@$(RUN_BENCH) $(BUILD)/tests/bench/memory

# Symbolization. SYMBOLS_FILES=... measures other files, such as a large program's debug file.
SYMBOLS_FILES ?= $(shell ldd "$$(command -v clang)" | awk '/libc\.so|libLLVM/ { print $$3 }')

bench-symbols: $(BUILD)/tests/bench/symbolize
	@$< $(SYMBOLS_FILES)

bench-unwind: $(BUILD)/tests/bench/unwind_replay
	@$(RUN_BENCH) $<

bench-uprobes: all $(BUILD)/tests/bench/uprobes
	@$(RUN_BENCH) $(BUILD)/tests/bench/uprobes

# The throughput that PostgreSQL loses to --off-cpu.
bench-pgbench: all $(BUILD)/tests/bench/pgbench
	@$(RUN_BENCH) $(BUILD)/tests/bench/pgbench

# How often `explain` finds a planted root cause. TEST='postgres*' runs only some cases.
bench-accuracy: all $(PLANTED_PROGRAMS) $(BUILD)/tests/bench/accuracy/accuracy
	@mkdir -p $(BUILD)/accuracy
	@$(RUN_BENCH) $(BUILD)/tests/bench/accuracy/accuracy

# Requests on real servers: how well they agree with a client's measurements, and what recording them costs. TEST runs
# one part: 'agreement*', 'bpf_time*', 'throughput*' or 'other_processes*'.
REQUEST_BENCHMARKS := $(addprefix $(BUILD)/tests/bench/requests/,agreement cost other_processes)

bench-requests: all $(SERVER_PROGRAMS) $(REQUEST_BENCHMARKS)
	@$(RUN_BENCH) $(REQUEST_BENCHMARKS)

$(addprefix $(BUILD)/tests/bench/requests/,cost other_processes): $(BUILD)/tests/bench/requests/bpf_time.o

# How many stacks of a server in each runtime are complete and named, the comparison with py-spy, and the cost of
# following goroutines. .NET and py-spy come from conda-forge. TEST runs one part: 'stacks*', 'py_spy*' or 'goroutines*'.
RUNTIME_BENCHMARKS := $(addprefix $(BUILD)/tests/bench/runtimes/,stacks py_spy goroutines)
EXPRESS := tests/bench/runtimes/node_modules/.package-lock.json

bench-runtimes: all $(SERVER_PROGRAMS) $(RUNTIME_BENCHMARKS) $(EXPRESS) $(BUILD)/bench/py-spy $(BUILD)/bench/dotnet
	@$(RUN_BENCH) $(RUNTIME_BENCHMARKS)

$(EXPRESS): tests/bench/runtimes/package-lock.json
	cd $(<D) && npm ci --ignore-scripts --no-audit --no-fund

$(BUILD)/bench/py-spy:
	micromamba create -y -p $(abspath $@) -c conda-forge py-spy

$(BUILD)/bench/dotnet:
	micromamba create -y -p $(abspath $@) -c conda-forge dotnet-sdk=10 dotnet-aspnetcore=10

# `make bench-soak` leaves two recorders running for SOAK_SECONDS. That is too long to be part of `make bench`.
SOAK_SECONDS ?= 600
SOAK_FLAGS = -std=gnu11 -D_GNU_SOURCE -I. -Iinclude $(WARNINGS) -O2 -g -fno-optimize-sibling-calls

bench-soak: all $(BUILD)/tests/bench/soak $(BUILD)/bench/soak_target $(BUILD)/bench/soak_library.so
	@$(if $(filter 0,$(shell id -u)),,sudo) env -u SUDO_UID SOAK_SECONDS=$(SOAK_SECONDS) \
		SPPERF_BUILD=$(abspath $(BUILD)) $(BUILD)/tests/bench/soak

$(BUILD)/bench/soak_target: tests/bench/soak_target.c tests/workloads/workload.h include/spperf.h
	@mkdir -p $(@D)
	$(CC) $(SOAK_FLAGS) -pthread -o $@ $< -ldl

# The build id is "soaksoak" followed by zeros, where each copy of the library gets a number of its own.
$(BUILD)/bench/soak_library.so: tests/bench/soak_library.c tests/workloads/workload.h
	@mkdir -p $(@D)
	$(CC) $(SOAK_FLAGS) -shared -fPIC -Wl,--build-id=0x736f616b736f616b000000000000000000000000 -o $@ $<
