# `make fuzz` runs each tests/fuzz/fuzz_NAME.c under libFuzzer for FUZZ_SECONDS, and `make fuzz-NAME` runs one of them.
# The corpus that a fuzzer grows, and any input that fails, are kept in $(BUILD)/fuzz/NAME. `make test-unit` replays the
# committed seeds.
FUZZ_SECONDS ?= 600
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_BUILD = $(BUILD)/fuzz

.PHONY: fuzz fuzzers test-seeds $(FUZZ_NAMES:%=fuzz-%) $(FUZZ_NAMES:%=replay-%)

fuzz: $(FUZZ_NAMES:%=fuzz-%)

fuzzers:
	$(MAKE) BUILD=$(FUZZ_BUILD) CC=clang CFLAGS='-O1 -g $(SANITIZERS) -fsanitize=fuzzer-no-link' \
		$(FUZZ_NAMES:%=$(FUZZ_BUILD)/tests/fuzz/fuzz_%)

$(FUZZ_NAMES:%=fuzz-%): fuzz-%: fuzzers
	@mkdir -p $(FUZZ_BUILD)/$*/corpus
	$(FUZZ_BUILD)/tests/fuzz/fuzz_$* -max_total_time=$(FUZZ_SECONDS) -timeout=20 -print_final_stats=1 \
		-artifact_prefix=$(FUZZ_BUILD)/$*/ $(FUZZ_BUILD)/$*/corpus tests/fuzz/corpus/$*

$(FUZZ_NAMES:%=$(BUILD)/tests/fuzz/fuzz_%): %: %.o $(BUILD)/core.a
	@$(LINK) -fsanitize=fuzzer

test-unit: test-seeds

test-seeds: $(FUZZ_NAMES:%=replay-%)

$(FUZZ_NAMES:%=replay-%): replay-%: $(BUILD)/tests/fuzz/replay_%
	@$< $(wildcard tests/fuzz/corpus/$*/*)

$(BUILD)/tests/fuzz/replay_%: $(BUILD)/tests/fuzz/fuzz_%.o $(BUILD)/tests/fuzz/replay.o $(BUILD)/core.a
	@$(LINK)

# These goals regenerate the committed seeds in tests/fuzz/corpus.
.PHONY: binary-seeds recording-seeds

binary-seeds:
	tests/fuzz/make_binary_seeds.sh

recording-seeds: $(BUILD)/tests/fuzz/make_recording_seeds
	$<

$(BUILD)/tests/fuzz/make_recording_seeds: %: %.o $(BUILD)/support.a $(BUILD)/core.a
	@$(LINK) -lcmocka
