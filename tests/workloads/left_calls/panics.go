// For tests of --span-func on Go calls that end without returning. It takes no arguments. After each scenario it
// calls pause(), by when no span of another function may be open.
package main

import (
	"runtime"
	"time"
)

var total int

//go:noinline
func pause() {
	time.Sleep(time.Millisecond)
}

// The stack grows and moves on the way down.
//
//go:noinline
func descend(depth int, leave func()) {
	var frame [512]int
	frame[depth] = total
	if depth == 1 {
		leave()
	} else {
		descend(depth-1, leave)
	}
	total += frame[total%512]
}

//go:noinline
func guard(body func()) {
	defer func() { recover() }()
	body()
}

//go:noinline
func load(pointer *int) int {
	return *pointer
}

// The loop starts at the function's first instruction.
//
//go:noinline
func countDown(count int) int {
	for {
		count -= 3
		if count < 0 {
			return count
		}
	}
}

func fail() {
	panic("failed")
}

func failTwice() {
	defer descend(1, fail)
	fail()
}

func exitAfterRecovering() {
	defer guard(func() { descend(1, fail) })
	runtime.Goexit()
}

func main() {
	scenarios := []func(){
		func() { guard(func() { descend(3, fail) }) },
		func() { guard(func() { descend(2, failTwice) }) },
		func() { guard(func() { total += load(nil) }) },
		func() { descend(2, runtime.Goexit) },
		func() { descend(2, exitAfterRecovering) },
		func() { total += countDown(100) },
	}
	for _, scenario := range scenarios {
		go scenario()
		for runtime.NumGoroutine() > 1 {
			time.Sleep(time.Millisecond)
		}
		pause()
	}
}
