# Each test_*.c is one cmocka program. Each C file directly in tests/workloads is one program for them to record.
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*/test_*.c))
E2E_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/e2e/test_*.c))
WORKLOADS := $(patsubst tests/workloads/%.c,$(BUILD)/workloads/%,$(wildcard tests/workloads/*.c))
SUPPORT_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/support/*.c))
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
RUN_TESTS = SPPERF_BUILD=$(abspath $(BUILD)) scripts/run-tests.sh

.PHONY: test test-unit test-e2e test-sanitized test-threads threads-programs test-programs workloads

test: test-unit test-e2e test-browser

test-unit: $(UNIT_TESTS)
	@$(RUN_TESTS) $(UNIT_TESTS)

test-e2e: all workloads $(E2E_TESTS)
	@$(RUN_TESTS) --privileged $(E2E_TESTS)

test-sanitized:
	$(MAKE) BUILD=$(BUILD)/sanitized CC=clang CFLAGS='-O1 -g $(SANITIZERS)' test-unit

# The ordinary test programs drive an spperf that is built with ThreadSanitizer, and has a draining thread for each CPU.
THREADS_BUILD = $(abspath $(BUILD))/threads
THREADS_TESTS = $(addprefix $(BUILD)/tests/e2e/,test_threads test_slow_files)

threads-programs: workloads $(THREADS_TESTS)
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/threads CC=clang CFLAGS='-O1 -g1 -fsanitize=thread' $(BUILD)/threads/spperf
	@ln -sfn ../workloads $(THREADS_BUILD)/workloads

test-threads: threads-programs
	@SPPERF_BUILD=$(THREADS_BUILD) scripts/run-thread-tests.sh $(THREADS_TESTS)

workloads: $(WORKLOADS)

# Builds what `make test` runs, and compiles the guests' tests, the fuzzers and the benchmarks as a check.
test-programs: all workloads $(UNIT_TESTS) $(E2E_TESTS) \
	$(patsubst %.c,$(BUILD)/%.o,$(wildcard $(addprefix tests/,vm/*.c fuzz/*.c bench/*.c bench/*/*.c)))

$(UNIT_TESTS) $(E2E_TESTS): %: %.o $(BUILD)/support.a $(BUILD)/core.a
	@$(LINK) -lcmocka

$(BUILD)/support.a: $(SUPPORT_OBJECTS)
	@rm -f $@
	@$(AR) rcsT $@ $^

# Built like stock binaries, whatever CFLAGS says: optimized, and without frame pointers.
$(BUILD)/workloads/%: tests/workloads/%.c $(wildcard tests/workloads/*.h include/*.h)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) -std=gnu11 -D_GNU_SOURCE -Iinclude $(WARNINGS) -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls \
		-pthread -o $@ $< -ldl
