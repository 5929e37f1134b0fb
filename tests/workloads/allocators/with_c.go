// For tests of --alloc: a Go program that is linked with the C library, and so has a malloc as well as Go's heap.
package main

// #include <stdlib.h>
import "C"

func main() {
	C.free(C.malloc(1000))
}
