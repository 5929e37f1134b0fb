# `make lint` checks the JavaScript, the Python, the format of the C code, clang-tidy's rules, the shell scripts,
# the layers and docs/reference.md. FILES=... narrows the format check and clang-tidy to the given files.
FILES ?= $(shell find $(wildcard src bpf include tests examples) -name node_modules -prune -o \
	\( -name '*.[ch]' -o -name '*.cpp' \) -print)
SCRIPTS = .ci/run $(shell find scripts tests -name node_modules -prune -o -name '*.sh' -print)
TIDY_SOURCES := $(filter %.c,$(FILES))
TIDY_STAMPS := $(patsubst %,$(BUILD)/tidy/%checked,$(sort $(dir $(TIDY_SOURCES))))
TIDY_FLAGS = $(SOURCE_FLAGS)
# docs/reference.md ends with text that is generated from the tables of commands and options.
PRINT_REFERENCE = { sed '/^<!-- make reference/q' docs/reference.md && $(BUILD)/spperf __reference; }

.PHONY: lint format reference lint-javascript lint-python lint-format lint-tidy lint-scripts lint-layers lint-reference

lint: lint-javascript lint-python lint-format lint-tidy lint-scripts lint-layers lint-reference

lint-javascript: $(NODE_MODULES)/.package-lock.json
	$(NODE_MODULES)/.bin/tsc --project tests/browser
	$(NODE_MODULES)/.bin/eslint --config tests/browser/eslint.config.js src/export tests/browser/drive.js \
		tests/workloads/servers tests/workloads/node tests/workloads/symbols/collections.js tests/bench/runtimes/shop.js

# Debian 12 has no ruff, so it comes from conda-forge unless it is on the PATH.
RUFF := $(or $(shell command -v ruff),$(BUILD)/ruff/bin/ruff)

lint-python: $(RUFF)
	$(RUFF) check --quiet --no-cache --line-length 120 --select E,F,W,B,I examples tests

$(BUILD)/ruff/bin/ruff:
	micromamba create --yes --quiet --prefix $(abspath $(BUILD))/ruff --override-channels --channel conda-forge ruff

format:
	@clang-format -i $(FILES)

lint-format:
	@clang-format --dry-run --Werror $(FILES)

lint-tidy: $(TIDY_STAMPS)

# Starting clang-tidy takes half as long as checking a file, so one run checks all the changed files of a directory.
$(foreach source,$(TIDY_SOURCES),$(eval $(BUILD)/tidy/$(dir $(source))checked: $(source)))

$(TIDY_STAMPS): .clang-tidy | $(GENERATED)
	@mkdir -p $(@D)
	@clang-tidy --quiet $(if $(filter .clang-tidy,$?),$(filter %.c,$^),$?) -- $(TIDY_FLAGS) -fno-caret-diagnostics
	@$(if $(filter file,$(origin FILES)),touch $@)

$(BUILD)/tidy/bpf/%: TIDY_FLAGS = $(BPF_FLAGS)
$(BUILD)/tidy/$(MODULES)/checked: TIDY_FLAGS += -DNAME='"one"' -DENTRY=call_plugin
$(BUILD)/tidy/tests/workloads/names/checked: TIDY_FLAGS += -DLINKAGE=static

lint-scripts:
	shellcheck $(SCRIPTS)

lint-layers:
	scripts/check-layers.sh

# Regenerates the end of docs/reference.md.
reference: $(BUILD)/spperf
	@$(PRINT_REFERENCE) >$(BUILD)/reference.md
	@cp $(BUILD)/reference.md docs/reference.md

lint-reference: $(BUILD)/spperf
	@$(PRINT_REFERENCE) | diff -u docs/reference.md - || { echo 'Run `make reference`' >&2; exit 1; }
