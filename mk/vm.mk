# `make test-vm` runs under QEMU the tests that cannot run on the host: those of Debian's kernels, of arm64 and of a
# PMU, and those that affect a whole machine.
# `make test-vm-GUEST` boots one guest, such as test-vm-newest-full. These variables narrow a run:
#   VM_GUESTS='6.1-full rt'      the guests of `make test-vm`
#   VM_TESTS=vm/test_kernel      the test programs, as paths under tests/
#   TEST='pattern*'              the tests in those programs
#   VM_COMMAND='spperf doctor'   a shell command to run instead of the tests

# Each guest is three words: a machine that tests/vm/boot.sh emulates, a kernel, and a preemption mode.
VM_GUEST_6.1-none := x86-64 amd64-6.1 none
VM_GUEST_6.1-full := x86-64 amd64-6.1 full
VM_GUEST_6.12-none := x86-64 amd64-6.12 none
VM_GUEST_6.12-full := x86-64 amd64-6.12 full
VM_GUEST_6.18-none := x86-64 amd64-6.18 none
VM_GUEST_6.18-lazy := x86-64 amd64-6.18 lazy
VM_GUEST_6.18-full := x86-64 amd64-6.18 full
VM_GUEST_newest-lazy := x86-64 amd64-newest lazy
VM_GUEST_newest-full := x86-64 amd64-newest full
VM_GUEST_rt := x86-64 amd64-rt full
VM_GUEST_16-cpus := x86-64-large amd64-newest lazy
VM_GUEST_arm64-6.12 := arm64 arm64-6.12 default
VM_GUEST_arm64-newest := arm64 arm64-newest default
VM_GUEST_arm64-counting := arm64-counting arm64-6.1 default
VM_GUEST_newest-untimed := $(VM_GUEST_newest-full)
VM_GUEST_arm64-untimed := $(VM_GUEST_arm64-newest)
VM_ALL_GUESTS := $(sort $(patsubst VM_GUEST_%,%,$(filter VM_GUEST_%,$(.VARIABLES))))
VM_GUESTS ?= $(filter-out $(if $(VM_BRIEF),,%-untimed),$(VM_ALL_GUESTS))

# The arguments of `fetch.sh kernel`.
VM_KERNEL_6.1 := bookworm cloud
VM_KERNEL_6.12 := trixie cloud
VM_KERNEL_6.18 := trixie-backports cloud 6.18
VM_KERNEL_newest := trixie-backports cloud
VM_KERNEL_rt := trixie-backports rt

# The tests of each machine, as paths under tests/. A new file in tests/vm runs on x86-64 and on arm64.
VM_SPECIAL_TESTS := $(addprefix vm/test_,counting cycles foreign_recording lockdown machine)
VM_COMMON_TESTS := $(filter-out $(VM_SPECIAL_TESTS),$(patsubst tests/%.c,%,$(sort $(wildcard tests/vm/test_*.c)))) \
	e2e/test_stacks e2e/test_stack_switches e2e/test_contention e2e/test_wakers e2e/test_requests \
	e2e/test_request_strain
# Kernel lockdown cannot be switched off again, so its test runs last.
VM_LAST_TESTS := $(patsubst tests/%.c,%,$(wildcard tests/vm/test_lockdown.c))
VM_TESTS_x86-64 := $(VM_COMMON_TESTS) vm/test_machine $(VM_LAST_TESTS)
VM_TESTS_x86-64-large := vm/test_cgroup_contention
VM_TESTS_arm64 := $(VM_COMMON_TESTS) vm/test_cycles $(addprefix unit/unwind/test_,unwinder inference stepping) \
	$(VM_LAST_TESTS)
VM_TESTS_arm64-counting := vm/test_counting

# The tests that each of CI's guests skips with VM_BRIEF=1. Every test still runs in some guest or on the host.
VM_SKIPPED_6.1-full := $(addprefix vm/test_,machine fallback lockdown cgroup_contention cpu_time span_ends) \
	e2e/test_contention e2e/test_stacks
VM_SKIPPED_6.12-full := $(addprefix vm/test_,machine probe_harm kernel verifier cpu_time throttling python_stacks) \
	$(addprefix e2e/test_,contention wakers stacks)
VM_SKIPPED_newest-full := $(addprefix vm/test_,probe_harm cgroup_contention lockdown span_ends fallback attaching) \
	e2e/test_stacks e2e/test_stack_switches
VM_SKIPPED_arm64-newest := $(addprefix vm/test_,attaching cgroup_contention cpu_time fallback probe_harm lockdown) \
	$(addprefix vm/test_,throttling span_ends command_lines) e2e/test_contention unit/unwind/test_stepping
VM_SKIPPED := e2e/test_request_strain

# These tests do not depend on time, so CI runs them in guests of their own, at a low priority beside the host's tests.
VM_ONLY_newest-untimed := vm/test_verifier
VM_ONLY_arm64-untimed := vm/test_verifier unit/unwind/test_unwinder unit/unwind/test_inference
VM_SKIPPED_newest-full += $(VM_ONLY_newest-untimed)
VM_SKIPPED_arm64-newest += $(VM_ONLY_arm64-untimed)

# The programs that the tests run, as paths under a build directory.
VM_WORKLOADS := spperf examples/server probed/heap probed/calls workloads/stacks-framed workloads/pretend.so \
	$(WORKLOADS:$(BUILD)/%=%)
VM_WORKLOADS_arm64 := $(addprefix tests/unit/unwind/shapes-,optimized static debug-frame no-cfi signed)

VM_CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/spperf
VM_FETCHER := $(firstword $(shell cksum <tests/vm/fetch.sh))
# The arm64 libraries must be as new as the cross compiler's C library.
VM_SUITE := $(if $(shell grep -sx VERSION_CODENAME=bookworm /etc/os-release),bookworm,trixie)
VM_PACKAGES_amd64 := busybox-static
VM_PACKAGES_arm64 := busybox-static sqlite3 python3-minimal \
	$(filter-out libclang% libc++% libgoogle-perftools% libmimalloc%,$(shell sed -n 's/|.*//; /^z\?lib.*-dev$$/p' packages/build.txt packages/test.txt))
vm_root = $(VM_CACHE)/root-$1-$(firstword $(shell echo $(VM_FETCHER) $(VM_SUITE) $(VM_PACKAGES_$1) | cksum))
VM_ROOT_amd64 := $(call vm_root,amd64)
VM_ROOT_arm64 := $(call vm_root,arm64)

# The variables for the arm64 cross build. Every program signs its return addresses if the processor supports that.
VM_CROSS := BUILD=$(BUILD)/arm64 CFLAGS=-O1 AR=aarch64-linux-gnu-ar \
	CC='aarch64-linux-gnu-gcc --sysroot=$(VM_ROOT_arm64) -mbranch-protection=pac-ret' \
	LDFLAGS=-Wl,-rpath-link=$(VM_ROOT_arm64)/usr/lib/aarch64-linux-gnu \
	PKG_CONFIG='PKG_CONFIG_SYSROOT_DIR=$(VM_ROOT_arm64) \
	PKG_CONFIG_LIBDIR=$(VM_ROOT_arm64)/usr/lib/aarch64-linux-gnu/pkgconfig:$(VM_ROOT_arm64)/usr/share/pkgconfig \
	pkg-config'

# Each of these functions takes the name of a guest.
vm_machine = $(word 1,$(VM_GUEST_$1))
vm_kernel = $(VM_CACHE)/linux-$(word 2,$(VM_GUEST_$1))-$(VM_FETCHER)
vm_architecture = $(firstword $(subst -, ,$(word 2,$(VM_GUEST_$1))))
vm_is_foreign = $(filter arm64,$(call vm_architecture,$1))
vm_tests = $(or $(VM_ONLY_$1), \
	$(filter-out $(if $(VM_BRIEF),$(VM_SKIPPED) $(VM_SKIPPED_$1)),$(VM_TESTS_$(call vm_machine,$1))))
vm_programs = $(VM_WORKLOADS) $(VM_WORKLOADS_$(call vm_machine,$1)) \
	$(addprefix tests/,$(if $(VM_COMMAND),$(VM_TESTS),$(or $(VM_TESTS),$(call vm_tests,$1))))
vm_needs = $(call vm_kernel,$1) $(VM_ROOT_$(call vm_architecture,$1)) \
	$(if $(call vm_is_foreign,$1),vm-cross-build,$(addprefix $(BUILD)/,$(call vm_programs,$1)))
vm_boot = tests/vm/boot.sh $1 $(call vm_machine,$1) $(call vm_kernel,$1) $(word 3,$(VM_GUEST_$1)) \
	$(VM_ROOT_$(call vm_architecture,$1)) $(if $(call vm_is_foreign,$1),$(VM_ROOT_arm64) $(BUILD)/arm64,/ $(BUILD))

.PHONY: test-vm $(VM_ALL_GUESTS:%=test-vm-%) test-vm-log-check vm-programs vm-cross-build

VM_MAKE = $(MAKE) --no-print-directory $(if $(findstring -j,$(MAKEFLAGS)),,-j$$(nproc))

test-vm:
	+@$(VM_MAKE) vm-programs
	+@$(VM_MAKE) --keep-going $(VM_GUESTS:%=test-vm-%) test-vm-log-check

vm-programs: $(foreach guest,$(VM_GUESTS),$(call vm_needs,$(guest))) $(BUILD)/tests/vm/test_foreign_recording

$(foreach guest,$(VM_ALL_GUESTS),$(eval test-vm-$(guest): $(call vm_needs,$(guest))))

$(VM_ALL_GUESTS:%=test-vm-%): test-vm-%:
	@$(call vm_boot,$*) $(call vm_programs,$*)
	@$(if $(filter tests/vm/test_cycles,$(call vm_programs,$*)),$(if $(TEST),, \
		SPPERF_OUTBOX=$(abspath $(BUILD))/arm64/$*.outbox $(RUN_TESTS) $(BUILD)/tests/vm/test_foreign_recording))

test-vm-arm64-6.12 test-vm-arm64-newest: $(BUILD)/tests/vm/test_foreign_recording

test-vm-log-check: $(call vm_kernel,6.12-full) $(VM_ROOT_amd64) $(BUILD)/workloads/split
	@tests/vm/test_log_check.sh $(subst boot.sh 6.12-full,boot.sh log-check,$(call vm_boot,6.12-full)) workloads/split

VM_FOREIGN_GUESTS := $(foreach guest,$(VM_ALL_GUESTS),$(if $(call vm_is_foreign,$(guest)),$(guest)))

vm-cross-build: | $(VM_ROOT_arm64)
	@$(MAKE) --no-print-directory $(VM_CROSS) \
		$(addprefix $(BUILD)/arm64/,$(sort $(foreach guest,$(VM_FOREIGN_GUESTS),$(call vm_programs,$(guest)))))

$(VM_CACHE)/linux-%-$(VM_FETCHER):
	tests/vm/fetch.sh kernel $(word 1,$(subst -, ,$*)) $@ $(VM_KERNEL_$(word 2,$(subst -, ,$*)))

$(VM_ROOT_amd64):
	tests/vm/fetch.sh root amd64 $@ $(VM_SUITE) $(VM_PACKAGES_amd64)

$(VM_ROOT_arm64):
	tests/vm/fetch.sh root arm64 $@ $(VM_SUITE) $(VM_PACKAGES_arm64)

$(patsubst %.c,$(BUILD)/%,$(wildcard tests/vm/test_*.c)): %: %.o $(BUILD)/support.a $(BUILD)/core.a
	@$(LINK) -lcmocka
