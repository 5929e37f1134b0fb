# The program of tests/e2e/test_goroutines.c. It is stripped, as Go programs in production often are. It is in
# WORKLOADS, so the guests get it too, built for their architecture.
GOROUTINE_SERVER := $(if $(shell command -v go),$(BUILD)/workloads/goroutines/server)
WORKLOADS += $(GOROUTINE_SERVER)

workloads: $(GOROUTINE_SERVER)

$(BUILD)/workloads/goroutines/server: tests/workloads/goroutines/server.go
	@mkdir -p $(@D)
	@echo "GO $<"
	@CGO_ENABLED=0 GOARCH=$(if $(findstring aarch64,$(shell $(CC) -dumpmachine)),arm64,amd64) \
		go build -ldflags='-s -w' -o $@ $<
