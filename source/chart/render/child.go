package render

import (
	"encoding/gob"
	"errors"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// childFlag is a flag so that a program which forgot to call IsChild refuses
// it, and doesn't start children of its own.
const childFlag = "--render-child"

// A child's exit statuses, beyond the Go runtime's 2.
const (
	exitMemory    = 71
	exitRecursion = 72
)

const (
	maxStackBytes = 32 << 20
	// deepStackBytes is more stack than a chart needs unless it recurses.
	deepStackBytes = 2 << 20
	memoryPoll     = 5 * time.Millisecond
)

// IsChild reports whether a Pool started this process. The first thing that
// main and TestMain do is:
//
//	if render.IsChild() {
//		os.Exit(render.ServeChild())
//	}
func IsChild() bool { return len(os.Args) == 2 && os.Args[1] == childFlag }

// ServeChild renders for the parent until that goes away, and returns the exit status.
func ServeChild() int {
	debug.SetMaxStack(maxStackBytes)
	addHelm4Functions()
	// If the host runs short, Linux should end this process and not the daemon.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)

	// Reading goes on during a job, so that a looping one ends with the parent.
	messages := make(chan toChild)
	go serveJobs(messages, gob.NewEncoder(os.Stdout))
	decoder := gob.NewDecoder(os.Stdin)
	for {
		var message toChild
		if decoder.Decode(&message) != nil {
			return 0
		}
		messages <- message
	}
}

func serveJobs(messages <-chan toChild, parent *gob.Encoder) {
	send := func(message toParent) {
		if parent.Encode(message) != nil {
			os.Exit(1)
		}
	}
	lookup := func(q query) ([]byte, error) {
		send(toParent{Lookup: &q})
		answer := <-messages
		if answer.Error != "" {
			return nil, errors.New(answer.Error)
		}
		if answer.NoCluster {
			return nil, nil
		}
		return withOwnCRDs(q, answer.Found, questions.crds)
	}
	send(toParent{})
	for message := range messages {
		done := make(chan struct{})
		go watchMemory(message.MemoryLimit, done)
		reply := serveJob(message, lookup)
		close(done)
		send(reply)
	}
}

func serveJob(message toChild, lookup func(query) ([]byte, error)) toParent {
	if message.Build != nil {
		return toParent{Built: buildKustomization(message.Build)}
	}
	questions.asked = nil
	output, err := renderChart(message.Job, lookup)
	if err != nil {
		return toParent{Error: explain(err), Asked: questions.asked}
	}
	return toParent{Output: output}
}

// watchMemory ends the process once it holds more than limit. An rlimit can't
// do that: the runtime and the race detector reserve far more than they use.
func watchMemory(limit int64, done <-chan struct{}) {
	// Garbage is collected before it can count.
	debug.SetMemoryLimit(limit / 4 * 3)
	samples := []metrics.Sample{
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/stacks:bytes"},
	}
	ticker := time.NewTicker(memoryPoll)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return
		case <-ticker.C:
		}
		metrics.Read(samples)
		heap, stacks := samples[0].Value.Uint64(), samples[1].Value.Uint64()
		switch {
		case heap+stacks <= uint64(limit):
		case stacks > deepStackBytes:
			os.Exit(exitRecursion)
		default:
			os.Exit(exitMemory)
		}
	}
}
