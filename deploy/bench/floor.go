package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"
)

// floor is the writes of one Keelson pass, for a bare client to make again:
// in order for each object, and in parallel across objects.
type floor struct {
	instance string

	mu      sync.Mutex
	chains  [][]request
	chainOf map[string]int
}

// A bare client has no versions to make its writes conditional on.
var condition = regexp.MustCompile(
	`,\{"op":"add","path":"/metadata/resourceVersion","value":"\d+"\}|,"resourceVersion":"\d+"|"resourceVersion":"\d+",`)

// add puts a write at the end of its object's chain.
func (f *floor) add(r *http.Request, body []byte) {
	object := strings.TrimSuffix(r.URL.Path, "/status")
	var created stored
	if r.Method == http.MethodPost && json.Unmarshal(body, &created) == nil {
		object += "/" + created.Metadata.Name
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, known := f.chainOf[object]; !known || strings.HasSuffix(object, "/") {
		f.chainOf[object], f.chains = len(f.chains), append(f.chains, nil)
	}
	f.chains[f.chainOf[object]] = append(f.chains[f.chainOf[object]], request{
		method: r.Method, uri: r.URL.RequestURI(), contentType: r.Header.Get("Content-Type"), accept: r.Header.Get("Accept"),
		body: condition.ReplaceAllString(string(body), ""),
	})
}

// recordFloor syncs the instance through a proxy that notes each write that succeeds.
func recordFloor(s *instance) *floor {
	f := &floor{instance: s.name, chainOf: map[string]int{}}
	target, quiet := must(url.Parse(s.cluster.Config.Host)), log.New(io.Discard, "", 0)
	forward := &httputil.ReverseProxy{
		Transport:     s.client.Transport,
		FlushInterval: -1,
		ErrorLog:      quiet,
		Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(target) },
	}
	proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		forwardOne := *forward
		forwardOne.ModifyResponse = func(answer *http.Response) error {
			if r.Method != http.MethodGet && answer.StatusCode < http.StatusMultipleChoices {
				f.add(r, body)
			}
			return nil
		}
		forwardOne.ServeHTTP(w, r)
	}))
	proxy.EnableHTTP2, proxy.Config.ErrorLog = true, quiet
	proxy.StartTLS()
	defer proxy.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw})
	s.kubeconfig = s.path("kubeconfig")
	write(s.kubeconfig, fmt.Sprintf("apiVersion: v1\nkind: Config\ncurrent-context: c\ncontexts: [{name: c, context: {cluster: c}}]\n"+
		"clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %s}}]\n", proxy.URL, base64.StdEncoding.EncodeToString(ca)))
	s.sync()
	return f
}

// replay makes the same writes for another instance.
func (f *floor) replay(s *instance) usage {
	rename := strings.NewReplacer(f.instance, s.name, "/sources/", "/sources/"+s.name, `"name":"manifests-`, `"name":"`+s.name+"manifests-")
	own, served, began := cpuOf(os.Getpid()), cpuOf(s.controlPlane...), time.Now()
	inParallel(len(f.chains), func(i int) error {
		for _, w := range f.chains[i] {
			w.uri, w.body = rename.Replace(w.uri), rename.Replace(w.body)
			if err := s.sendOnceServed(w); err != nil {
				return err
			}
		}
		return nil
	})
	return usage{took: time.Since(began), cpu: cpuOf(os.Getpid()) - own, served: cpuOf(s.controlPlane...) - served}
}

// sendOnceServed repeats a write whose namespace or kind another chain has yet to make.
func (b *bench) sendOnceServed(w request) error {
	deadline := time.Now().Add(time.Minute)
	for {
		err := b.send(w)
		if !errors.Is(err, errNotFound) || time.Now().After(deadline) {
			return err
		}
		b.sleep(20 * time.Millisecond)
	}
}
