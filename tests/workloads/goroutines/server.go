// A server and its clients in one process, with a planted cause for each kind of slow request. The rounds run one
// after the other, and each has:
//
//   - 30 requests for /fast.
//   - 3 requests for /locked at once, which wait for a mutex while rebuildCache holds it. Only the first is woken by
//     the holder.
//   - 1 request for /hash, which computes in slowHash, and yields so that it changes threads.
//   - 1 call of awaitReport, which waits on a channel for renderReport, and 1 of nap, which sleeps.
//   - 1 ticket, from openTicket to closeTicket. 1 garbage collection, and 1 other pause.
//
// With the argument "hang", the program prints "ready", and on SIGUSR1 calls hang, which waits for ever for a mutex.
package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"
)

const (
	rounds      = 4
	victimCount = 3
	delay       = 40 * time.Millisecond
)

var (
	cacheLock sync.Mutex
	// Tells rebuildCache that a request is about to take the lock.
	arrivals = make(chan bool, victimCount)
)

// Takes about 40 ms of CPU time for 100 units. Unlike a loop on the clock, it gets samples on a loaded machine too.
//
//go:noinline
func compute(units int) (sum uint64) {
	for i := 0; i < units*300000; i++ {
		sum = (sum ^ sum>>7) + uint64(i)
	}
	return sum
}

//go:noinline
func rebuildCache(locked chan<- bool) {
	cacheLock.Lock()
	defer cacheLock.Unlock()
	locked <- true
	for i := 0; i < victimCount; i++ {
		<-arrivals
	}
	compute(100)
}

//go:noinline
func lookup() {
	cacheLock.Lock()
	defer cacheLock.Unlock()
}

//go:noinline
func slowHash() {
	for i := 0; i < 10; i++ {
		compute(15)
		runtime.Gosched()
	}
}

//go:noinline
func handle(writer http.ResponseWriter, request *http.Request) {
	switch request.URL.Path {
	case "/locked":
		arrivals <- true
	case "/hash":
		slowHash()
	}
	lookup()
	io.WriteString(writer, "ok")
}

//go:noinline
func renderReport(done chan<- bool) {
	compute(100)
	// The waker is then a goroutine that did not exist during the work.
	go func() { done <- true }()
}

//go:noinline
func awaitReport() {
	done := make(chan bool)
	go renderReport(done)
	<-done
}

//go:noinline
func nap() {
	time.Sleep(delay)
}

//go:noinline
func openTicket(number int) uint64 {
	return compute(30) + uint64(number)
}

//go:noinline
func closeTicket(number int) uint64 {
	return compute(0) + uint64(number)
}

//go:noinline
func hang() {
	cacheLock.Lock()
	go func() {
		time.Sleep(10 * delay)
		fmt.Println("hanging")
		time.Sleep(time.Minute)
		os.Exit(1)
	}()
	lookup()
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

type client struct {
	connection net.Conn
	reader     *bufio.Reader
}

func (c client) get(path string) {
	fmt.Fprintf(c.connection, "GET %s HTTP/1.1\r\nHost: test\r\n\r\n", path)
	reply, err := http.ReadResponse(c.reader, nil)
	check(err)
	io.Copy(io.Discard, reply.Body)
}

func contend(clients []client) {
	locked := make(chan bool)
	go rebuildCache(locked)
	<-locked
	var group sync.WaitGroup
	for _, c := range clients {
		group.Add(1)
		go func(c client) {
			defer group.Done()
			c.get("/locked")
		}(c)
	}
	group.Wait()
}

func main() {
	if len(os.Args) > 1 && os.Args[1] == "hang" {
		signals := make(chan os.Signal, 1)
		signal.Notify(signals, syscall.SIGUSR1)
		fmt.Println("ready")
		<-signals
		hang()
	}
	runtime.GOMAXPROCS(4)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	go http.Serve(listener, http.HandlerFunc(handle))
	var clients []client
	for i := 0; i < victimCount; i++ {
		connection, err := net.Dial("tcp", listener.Addr().String())
		check(err)
		clients = append(clients, client{connection, bufio.NewReader(connection)})
	}
	for round := 1; round <= rounds; round++ {
		for i := 0; i < 30; i++ {
			clients[i%victimCount].get("/fast")
		}
		contend(clients)
		clients[0].get("/hash")
		awaitReport()
		nap()
		openTicket(round)
		closeTicket(round)
		runtime.GC()
		runtime.ReadMemStats(new(runtime.MemStats))
	}
}
