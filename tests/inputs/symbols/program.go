// A leaf that needs no frame, under two callers that have one.
package main

import "syscall"

//go:noinline
func leaf(sum int) int {
	for i := 0; i < 200000; i++ {
		sum = sum*31 + i
	}
	return sum
}

//go:noinline
func caller() int {
	return leaf(1) + 1
}

func main() {
	var usage syscall.Rusage
	for usage.Utime.Nano() < 300e6 {
		caller()
		syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	}
}
