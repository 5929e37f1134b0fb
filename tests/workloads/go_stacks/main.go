// Spends CPU time in each place where the Go runtime leaves a goroutine's stack. It can be built as a program, with or
// without cgo, and as a library for host/host.c. It takes no arguments.
package main

import (
	"runtime"
	"syscall"
	"time"
)

var total int

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

//go:noinline
func repeat(phase func()) {
	for end := cpuTime() + 60*time.Millisecond; cpuTime() < end; {
		phase()
	}
}

//go:noinline
func spin() {
	for i := 0; i < 1000000; i++ {
		total += i
	}
}

// runtime.Callers works on the system stack.
func listCallers() {
	var callers [16]uintptr
	for i := 0; i < 1000; i++ {
		total += runtime.Callers(0, callers[:])
	}
}

//go:noinline
func descend(depth int) int {
	var frame [64]int
	frame[depth%64] = depth
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + frame[total%64]
}

func descendAndReport(done chan int) {
	done <- descend(100)
}

// Each new goroutine starts with a small stack, which the runtime must copy several times.
func growStacks() {
	done := make(chan int)
	for i := 0; i < 20; i++ {
		go descendAndReport(done)
		<-done
	}
}

func readClock() {
	for i := 0; i < 10000; i++ {
		total += time.Now().Nanosecond()
	}
}

func yield() {
	for i := 0; i < 1000; i++ {
		runtime.Gosched()
	}
}

// The runtime ignores this signal, in a handler on the alternate signal stack.
func takeSignals() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for i := 0; i < 100; i++ {
		syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), syscall.SIGURG)
	}
}

var phases = []func(){spin, listCallers, growStacks, readClock, yield, takeSignals}

// Work has a capital letter, so that the program can also be loaded as a plugin.
//
//go:noinline
func Work() {
	for _, phase := range phases {
		repeat(phase)
	}
}

func main() {
	Work()
}
