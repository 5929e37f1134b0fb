# The library with which tests make the kernel seem another.
workloads: $(BUILD)/workloads/pretend.so

$(BUILD)/workloads/pretend.so: tests/workloads/shim/pretend.c
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) -std=gnu11 -D_GNU_SOURCE $(WARNINGS) -O2 -g -shared -fPIC -o $@ $< -ldl
