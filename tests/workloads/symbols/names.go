// For tests of Go symbols. A goroutine spins in the method weigh(), into which mix() is inlined.
package main

type basket struct{ weight uint64 }

func mix(value uint64) uint64 {
	return value*value/(value|3) + 7
}

//go:noinline
func (b *basket) weigh(iterations int) {
	for i := 0; i < iterations; i++ {
		b.weight = mix(b.weight)
	}
}

func worker(done chan bool) {
	new(basket).weigh(20_000_000)
	done <- true
}

func main() {
	done := make(chan bool)
	go worker(done)
	<-done
}

// tests/unit/binary/test_go_table.c expects the line numbers of mix() and weigh(), so add no lines before them.
