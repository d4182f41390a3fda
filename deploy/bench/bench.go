package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"keelson.io/keelson/deploy/throwaway"
	"keelson.io/keelson/deploy/toolbox"
)

// bench is one scenario's cluster and folder.
type bench struct {
	options
	ctx context.Context

	dir     string
	cluster *throwaway.Cluster
	// controlPlane has the process IDs of the API server and etcd.
	controlPlane []int
	client       *http.Client
	instances    int
	cleanup      []func()
}

// abort carries a scenario's failure up to attempt.
type abort struct{ err error }

func check(err error) {
	if err != nil {
		panic(abort{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func (b *bench) attempt(scenario func(*bench)) (err error) {
	defer func() {
		for _, clean := range slices.Backward(b.cleanup) {
			clean()
		}
		if cause := recover(); cause != nil {
			failure, ok := cause.(abort)
			if !ok {
				panic(cause)
			}
			err = failure.err
		}
	}()
	b.dir = must(os.MkdirTemp("", "keelson-bench-"))
	b.cleanup = append(b.cleanup, func() { _ = os.RemoveAll(b.dir) })
	scenario(b)
	return nil
}

// start brings up a control plane in place of the last, with Keelson's CRDs installed.
func (b *bench) start() {
	if b.cluster != nil {
		check(b.cluster.Stop())
	}
	b.cluster = must(throwaway.Start(b.ctx, throwaway.Options{Bare: true}))
	b.cleanup = append(b.cleanup, func() { _ = b.cluster.Stop() })
	b.controlPlane = childrenOf(os.Getpid())
	b.client = must(rest.HTTPClientFor(b.cluster.Config))
	b.newInstance().sync()
	// The API server delays every create of a kind in its first five seconds.
	b.sleep(6 * time.Second)
}

func (b *bench) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-b.ctx.Done():
		check(b.ctx.Err())
	}
}

func (b *bench) tool(tool toolbox.Tool) string { return must(toolbox.Path(b.ctx, tool)) }

// request is a call to the API server: a GET, unless it says otherwise.
type request struct{ method, uri, contentType, accept, body string }

var errNotFound = errors.New("not found")

func create(uri, body string) request {
	return request{method: http.MethodPost, uri: uri, contentType: "application/json", body: body}
}

func (b *bench) open(ctx context.Context, r request) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, r.method, b.cluster.Config.Host+r.uri, strings.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", r.contentType)
	req.Header.Set("Accept", r.accept)
	resp, err := b.client.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode >= 300 {
		text, _ := io.ReadAll(resp.Body)
		_ = resp.Body.Close()
		if resp.StatusCode == http.StatusNotFound {
			return nil, fmt.Errorf("%s %s: %w: %s", req.Method, r.uri, errNotFound, text)
		}
		return nil, fmt.Errorf("%s %s: %s", req.Method, r.uri, text)
	}
	return resp.Body, nil
}

func (b *bench) send(r request) error {
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	reply, err := b.open(ctx, r)
	if err != nil {
		return err
	}
	defer func() { _ = reply.Close() }()
	_, err = io.Copy(io.Discard, reply)
	return err
}

// stored is what the scenarios read of any object.
type stored struct {
	Metadata struct {
		Name   string
		Labels map[string]string
	}
	Data   map[string]string
	Spec   json.RawMessage
	Status struct{ State string }
}

func (b *bench) list(path string) []stored {
	ctx, cancel := context.WithTimeout(b.ctx, 5*time.Minute)
	defer cancel()
	reply := must(b.open(ctx, request{uri: path}))
	defer func() { _ = reply.Close() }()
	var list struct{ Items []stored }
	check(json.NewDecoder(reply).Decode(&list))
	return list.Items
}

// watch returns a function that waits for the next event that satisfies wanted.
func (b *bench) watch(path string) func(wanted func(stored) bool) {
	ctx, cancel := context.WithTimeout(b.ctx, 2*time.Hour)
	reply := must(b.open(ctx, request{uri: path + "&watch=true"}))
	b.cleanup = append(b.cleanup, func() { cancel(); _ = reply.Close() })
	events := json.NewDecoder(reply)
	return func(wanted func(stored) bool) {
		for {
			var event struct{ Object stored }
			check(events.Decode(&event))
			if wanted(event.Object) {
				return
			}
		}
	}
}

// inParallel calls do for each index, with as many under way as Keelson allows itself.
func inParallel(n int, do func(i int) error) {
	next, errs := make(chan int), make([]error, n)
	var workers sync.WaitGroup
	for range 24 {
		workers.Go(func() {
			for i := range next {
				errs[i] = do(i)
			}
		})
	}
	for i := range n {
		next <- i
	}
	close(next)
	workers.Wait()
	for _, err := range errs {
		check(err)
	}
}

// traffic counts requests by the API server's own metrics.
type traffic struct{ reads, writes int }

func (b *bench) during(do func()) traffic {
	before := must(b.cluster.RequestCounts(b.ctx))
	do()
	var t traffic
	for class, n := range must(b.cluster.RequestCounts(b.ctx)) {
		n -= before[class]
		switch {
		// The API server keeps these up for itself.
		case class.Resource == "leases" || class.Resource == "endpoints" ||
			class.Resource == "endpointslices" || class.Resource == "" || class.Verb == "WATCH":
		case class.Verb == "GET" || class.Verb == "LIST":
			t.reads += n
		default:
			t.writes += n
		}
	}
	return t
}

func write(path, text string) {
	check(os.MkdirAll(filepath.Dir(path), 0o755))
	check(os.WriteFile(path, []byte(text), 0o644))
}
