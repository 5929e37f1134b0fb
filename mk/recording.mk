.PHONY: bench bench-recording bench-memory

bench: bench-recording bench-memory

bench-memory: all workloads $(BUILD)/tests/bench/memory
	@$(RUN_BENCH) $(BUILD)/tests/bench/memory

bench-recording: $(BUILD)/tests/bench/recording_speed
	@$<

# It replaces malloc(), so it stays out of the archive that the tests link.
OBJECTS := $(filter-out $(BUILD)/src/cli/allocator.o,$(OBJECTS))
$(BUILD)/spperf: $(BUILD)/src/cli/allocator.o
