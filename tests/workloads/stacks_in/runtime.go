// Spends CPU time on each kind of stack that a Go program has: a goroutine's stack 3,000 frames deep, the system stack
// (by allocating), the vDSO (by reading the clock), and C code that calls back into Go. It needs cgo, and takes no
// arguments.
package main

/*
#include <time.h>

void goCallback(void);

__attribute__((noinline)) static void spin_in_c(void)
{
	for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;)
		for (volatile int i = 0; i < 100000; i++)
			;
	goCallback();
}
*/
import "C"

import "time"

var kept [][]byte
var total int

//go:noinline
func spin() {
	for i := 0; i < 150000000; i++ {
		total += i
	}
}

//go:noinline
func descend(depth int) {
	if depth > 1 {
		descend(depth - 1)
	} else {
		spin()
	}
}

//go:noinline
func allocate() {
	for i := 0; i < 30000; i++ {
		kept = append(kept[:i%50], make([]byte, 40000))
	}
}

//go:noinline
func readClock() {
	for i := 0; i < 2000000; i++ {
		total += time.Now().Nanosecond()
	}
}

//export goCallback
func goCallback() {
	spin()
}

//go:noinline
func work(done chan bool) {
	descend(3000)
	allocate()
	readClock()
	C.spin_in_c()
	done <- true
}

func main() {
	done := make(chan bool)
	go work(done)
	<-done
}
