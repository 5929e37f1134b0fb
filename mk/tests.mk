# The unit, end-to-end and browser tests. Each test_*.c is one cmocka program.
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*/test_*.c))
E2E_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/e2e/test_*.c))
# Debian has no .NET, so only `make test-runtimes` runs its test.
DEBIAN_E2E_TESTS := $(filter-out %/test_dotnet,$(E2E_TESTS))
BROWSER_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/browser/test_*.c))
NODE_MODULES := tests/browser/node_modules
SUPPORT_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/support/*.c))
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
RUN_TESTS = SPPERF_BUILD=$(abspath $(BUILD)) scripts/run-tests.sh

.PHONY: test test-unit test-e2e test-browser test-sanitized test-threads threads-programs recording-programs test-programs

test: test-unit test-e2e test-browser

test-unit: $(UNIT_TESTS)
	@$(RUN_TESTS) $(UNIT_TESTS)

test-e2e: all workloads $(DEBIAN_E2E_TESTS)
	@$(RUN_TESTS) --privileged $(DEBIAN_E2E_TESTS)

# Opens exports in headless Chromium.
test-browser: all $(BUILD)/examples/server $(BROWSER_TESTS) $(NODE_MODULES)/.package-lock.json
	@$(RUN_TESTS) --privileged $(BROWSER_TESTS)

test-sanitized:
	$(MAKE) BUILD=$(BUILD)/sanitized CC=clang CFLAGS='-O1 -g $(SANITIZERS)' test-unit

# `make test-threads` runs ordinary test programs against an spperf that is built with ThreadSanitizer and has one
# draining thread for each CPU.
THREADS_BUILD = $(abspath $(BUILD))/threads
THREADS_TESTS = $(addprefix $(BUILD)/tests/e2e/,test_threads test_slow_files test_requests)

threads-programs: workloads $(THREADS_TESTS)
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/threads CC=clang CFLAGS='-O1 -g1 -fsanitize=thread' $(BUILD)/threads/spperf
	@ln -sfn ../workloads $(THREADS_BUILD)/workloads

test-threads: threads-programs
	@SPPERF_BUILD=$(THREADS_BUILD) scripts/run-thread-tests.sh $(THREADS_TESTS)

# Builds what `make test-e2e test-browser` runs.
recording-programs: all workloads $(E2E_TESTS) $(BROWSER_TESTS) $(NODE_MODULES)/.package-lock.json

# Builds what `make test` runs. Also compiles the VM tests, the fuzzers and the benchmarks, to check that they compile.
test-programs: recording-programs $(UNIT_TESTS) \
	$(patsubst %.c,$(BUILD)/%.o,$(wildcard $(addprefix tests/,vm/*.c fuzz/*.c bench/*.c bench/*/*.c)))

$(UNIT_TESTS) $(E2E_TESTS): %: %.o $(BUILD)/support.a $(BUILD)/core.a
	@$(LINK) -lcmocka

$(BROWSER_TESTS): %: %.o $(BUILD)/tests/browser/browser.o $(BUILD)/support.a $(BUILD)/core.a
	@$(LINK) -lcmocka

# The mock Pyroscope server speaks TLS. With --as-needed, only the tests that use the server depend on these libraries.
$(BUILD)/tests/%: LDLIBS += -lssl -lcrypto

$(BUILD)/support.a: $(SUPPORT_OBJECTS)
	@rm -f $@
	@$(AR) rcsT $@ $^

$(NODE_MODULES)/.package-lock.json: tests/browser/package-lock.json
	cd tests/browser && npm ci --ignore-scripts --no-audit --no-fund
	@touch $@
