# `make test-runtimes` runs the tests of language runtimes against many versions, which it installs from conda-forge
# with micromamba. RUNTIMES narrows the list with shell patterns, as in RUNTIMES='python-3.13* node-*'.
.PHONY: test-runtimes

RUNTIMES ?= *
RUNTIME_CACHE ?= $(VM_CACHE)/runtimes
RUNTIME_TESTS := python hotspot node node_collections goroutines dotnet

test-runtimes: all workloads $(RUNTIME_TESTS:%=$(BUILD)/tests/e2e/test_%)
	@SPPERF_BUILD=$(abspath $(BUILD)) scripts/test-runtimes.sh '$(RUNTIME_CACHE)' '$(RUNTIMES)'
