// The phases that need cgo.
package main

// void spin_in_c(void), call_back(void), signal_self(void);
import "C"

func callC() {
	C.spin_in_c()
}

func callCThatCallsBack() {
	C.call_back()
}

func takeSignalsInC() {
	C.signal_self()
}

//export calledBack
func calledBack() {
	spin()
	callC()
}

//export enterGo
func enterGo() {
	Work()
}

func init() {
	phases = append(phases, callC, callCThatCallsBack, takeSignalsInC)
}
