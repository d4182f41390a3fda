package render

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"keelson.io/keelson/source/internal/kustomize/build"
)

const (
	maxStderrBytes = 4096
	// slowNiceness leaves a slow render a third of a normal one's share, so that
	// a large but sound chart still ends on a busy host.
	slowNiceness = 5
)

// process is the parent's end of one child.
type process struct {
	cmd           *exec.Cmd
	stdin, stdout *os.File
	encoder       *gob.Encoder
	decoder       *gob.Decoder
	greeted       bool
	// stderr and cmd.ProcessState may be read once exited is closed.
	stderr prefixBuffer
	exited chan struct{}
	// retire ends the process when it has been idle long enough.
	retire *time.Timer
}

// prefixBuffer keeps the start of what is written to it.
type prefixBuffer struct{ text []byte }

func (h *prefixBuffer) Write(p []byte) (int, error) {
	h.text = append(h.text, p[:min(len(p), maxStderrBytes-len(h.text))]...)
	return len(p), nil
}

// ownBinary returns this very program, even once an upgrade has replaced its file.
func ownBinary() (string, error) {
	const self = "/proc/self/exe"
	if _, err := os.Stat(self); err == nil && runtime.GOOS == "linux" {
		return self, nil
	}
	return os.Executable()
}

func startProcess() (*process, error) {
	binary, err := ownBinary()
	if err != nil {
		return nil, err
	}
	// One thread renders; the other collects garbage and watches memory.
	environment := []string{"GOMAXPROCS=2", "GOGC=150"}
	for _, name := range []string{"TZ", "GORACE", "GOCOVERDIR"} {
		if value, ok := os.LookupEnv(name); ok {
			environment = append(environment, name+"="+value)
		}
	}
	childIn, stdin, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	stdout, childOut, err := os.Pipe()
	if err != nil {
		closeAll(childIn, stdin)
		return nil, err
	}
	defer closeAll(childIn, childOut)
	p := &process{stdin: stdin, stdout: stdout, encoder: gob.NewEncoder(stdin), decoder: gob.NewDecoder(stdout), exited: make(chan struct{})}
	p.cmd = &exec.Cmd{
		Path: binary, Args: []string{os.Args[0], childFlag}, Env: environment,
		Stdin: childIn, Stdout: childOut, Stderr: &p.stderr,
		// In a group of its own, all its threads can be reniced, and Ctrl-C is the parent's alone.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	if err := p.cmd.Start(); err != nil {
		closeAll(stdin, stdout)
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // exitError reads the outcome from ProcessState
		close(p.exited)
	}()
	return p, nil
}

// closeAll closes pipes, which hold nothing that a failure could lose.
func closeAll(pipes ...*os.File) {
	for _, pipe := range pipes {
		_ = pipe.Close()
	}
}

func (p *process) alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// stop ends the process and waits for it. It may be called more than once.
func (p *process) stop() {
	_ = p.cmd.Process.Kill() // Kill fails only if the process has ended.
	<-p.exited
	closeAll(p.stdin, p.stdout)
}

// lowerPriority lowers the process's priority. That can't be undone.
func (p *process) lowerPriority() {
	_ = syscall.Setpriority(syscall.PRIO_PGRP, p.cmd.Process.Pid, slowNiceness) // A failure only leaves the priority as it was.
}

// outcome is the end of a job. After a sound one the process can take another.
type outcome struct {
	output *Output
	built  *build.Result
	err    error
	sound  bool
}

// run gives the process a job and answers its lookups. It closes begun once the
// process is up, so that starting doesn't count as slow rendering.
func (p *process) run(ctx context.Context, job toChild, begun chan<- struct{}) outcome {
	if !p.greeted {
		if p.decoder.Decode(new(toParent)) != nil {
			return outcome{err: p.exitError(job)}
		}
		p.greeted = true
	}
	close(begun)
	request := job
	var lookupErr error
	for {
		var reply toParent
		if p.encoder.Encode(request) != nil || p.decoder.Decode(&reply) != nil {
			return outcome{err: p.exitError(job)}
		}
		switch q := reply.Lookup; {
		case reply.Output != nil, reply.Built != nil:
			return outcome{output: reply.Output, built: reply.Built, sound: true}
		case q == nil:
			return outcome{err: &templateError{reply.Error, lookupErr, reply.Asked}, sound: true}
		case job.Job.Lookup == nil:
			request = toChild{NoCluster: true}
		default:
			request = toChild{}
			request.Found, lookupErr = job.Job.Lookup(ctx, q.APIVersion, q.Kind, q.Namespace, q.Name)
			if lookupErr != nil {
				request.Error = lookupErr.Error()
			}
		}
	}
}

// templateError is a child's message. It wraps the failed lookup behind it, if
// any, so that callers can tell a cluster's fault from a chart's.
type templateError struct {
	message string
	lookup  error
	asked   map[string]bool
}

func (e *templateError) Error() string { return e.message }
func (e *templateError) Unwrap() error { return e.lookup }

// AskedBefore gives Output.Asked for a chart that failed, from the error of Render.
func AskedBefore(err error) map[string]bool {
	if failure, ok := errors.AsType[*templateError](err); ok {
		return failure.asked
	}
	return nil
}

// exitError says why the process stopped answering.
func (p *process) exitError(job toChild) error {
	p.stop()
	words := job.wording()
	said := func(text string) bool { return bytes.Contains(p.stderr.text, []byte(text)) }
	switch status := p.cmd.ProcessState.ExitCode(); {
	case status == exitRecursion || said("goroutine stack exceeds"):
		return errors.New(words.recursion)
	case status == exitMemory || said("out of memory") || said("cannot allocate memory") || said("failed to allocate"):
		return fmt.Errorf(words.memory, job.MemoryLimit>>20)
	case status < 0:
		return unfinishedError{fmt.Errorf("%s was ended (%s); check that the host has memory to spare", words.process, p.cmd.ProcessState)}
	}
	firstLine, _, _ := strings.Cut(string(p.stderr.text), "\n")
	return fmt.Errorf("%s failed (%s): %s", words.process, p.cmd.ProcessState, firstLine)
}
