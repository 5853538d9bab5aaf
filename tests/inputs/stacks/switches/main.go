// switches MILLISECONDS KIND...: spends that much CPU time in each way that Go changes stacks.
package main

// void c_outer(void);
// void c_calls_back(int levels);
// void c_starts_thread(void);
// static void c_empty(void) {}
import "C"

import (
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

var sink int
var kept []byte

//go:noinline
func leaf() {
	for i := 0; i < 300000; i++ {
		sink += i
	}
}

//go:noinline
func plain() { leaf(); sink++ }

//go:noinline
func inC() { C.c_outer() }

//go:noinline
func shortCalls() {
	for i := 0; i < 10000; i++ {
		C.c_empty()
	}
}

//go:noinline
func descend(levels int) int {
	var room [64]int
	if levels > 0 {
		room[levels%64] = descend(levels - 1)
	}
	return room[sink%64]
}

// Its stack grows, and so moves, while C code holds pointers into the old one.
//
//export calledBack
func calledBack(levels C.int) {
	descend(100)
	if levels > 1 {
		C.c_calls_back(levels - 1)
	} else {
		plain()
	}
}

//go:noinline
func callbacks() { C.c_calls_back(2) }

//go:noinline
func fromThread() { C.c_starts_thread() }

//go:noinline
func vdso() {
	for i := 0; i < 10000; i++ {
		sink += time.Now().Nanosecond() & 1
	}
}

// The runtime formats a traceback on the system stack.
//
//go:noinline
func systemStack() {
	for i := 0; i < 100; i++ {
		runtime.Stack(kept, false)
	}
}

//go:noinline
func growing() { descend(200) }

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

//go:noinline
func run(kind func(), done chan bool) {
	kind()
	done <- true
}

func main() {
	kinds := map[string]func(){"plain": plain, "inC": inC, "shortCalls": shortCalls,
		"callbacks": callbacks, "fromThread": fromThread, "vdso": vdso, "systemStack": systemStack,
		"growing": growing}
	milliseconds, _ := strconv.Atoi(os.Args[1])
	done := make(chan bool)
	kept = make([]byte, 4096)
	for _, name := range os.Args[2:] {
		for until := cpuTime() + time.Duration(milliseconds)*time.Millisecond; cpuTime() < until; {
			go run(kinds[name], done)
			<-done
		}
	}
}
