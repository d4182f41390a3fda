package chart

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	"keelson.io/keelson/source/chart/internal/index"
)

// indexRecency is how long an index stays in memory and can be used without asking the server.
const indexRecency = time.Minute

// indexes holds repositories' cut indexes: for a minute in memory, and then in
// the cache, from where their validators make the next request conditional.
type indexes struct {
	cache   *cache
	fetches flights[*fetchedIndex]

	mu     sync.Mutex
	memory map[string]*fetchedIndex
}

type fetchedIndex struct {
	ETag, LastModified string
	Charts             index.Index
}

func (f *fetchedIndex) hasValidator() bool { return f.ETag != "" || f.LastModified != "" }

func indexKey(ref *reference) string { return hashOf(ref.url.String(), ref.accessKey()) }

func (x *indexes) recent(ref *reference) *fetchedIndex {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.memory[indexKey(ref)]
}

func (x *indexes) remember(key string, fetched *fetchedIndex) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.memory == nil {
		x.memory = map[string]*fetchedIndex{}
	}
	if x.memory[key] == nil {
		time.AfterFunc(indexRecency, func() {
			x.mu.Lock()
			defer x.mu.Unlock()
			delete(x.memory, key)
		})
	}
	x.memory[key] = fetched
}

// refresh returns the index as the server has it now.
func (x *indexes) refresh(ctx context.Context, client *http.Client, ref *reference) (*fetchedIndex, error) {
	key := indexKey(ref)
	return x.fetches.do(ctx, key, func(ctx context.Context) (*fetchedIndex, error) {
		previous := x.recent(ref)
		if previous == nil {
			previous = new(fetchedIndex)
			if gob.NewDecoder(bytes.NewReader(x.cache.read(key+".index"))).Decode(previous) != nil {
				previous = new(fetchedIndex)
			}
		}
		address := below(ref.url, "index.yaml")
		current, err := fetchIndex(ctx, client, address, previous, index.Cut)
		if errors.Is(err, index.ErrIrregular) {
			current, err = fetchIndex(ctx, client, address, previous, index.Parse)
		}
		if err != nil {
			return nil, fmt.Errorf("fetch %s: %w", display(address), err)
		}
		var encoded bytes.Buffer
		if current != previous && current.hasValidator() && gob.NewEncoder(&encoded).Encode(current) == nil {
			x.cache.write(key+".index", encoded.Bytes())
		}
		x.remember(key, current)
		return current, nil
	})
}

// fetchIndex returns previous if the server says that the index has not changed.
func fetchIndex(
	ctx context.Context, client *http.Client, address *url.URL, previous *fetchedIndex, read func(io.Reader) (index.Index, error),
) (*fetchedIndex, error) {
	header := http.Header{"Accept-Encoding": {"gzip"}}
	if previous.ETag != "" {
		header.Set("If-None-Match", previous.ETag)
	} else if previous.LastModified != "" {
		header.Set("If-Modified-Since", previous.LastModified)
	}
	response, err := get(ctx, client, address, header)
	if err != nil {
		return nil, err
	}
	defer discard(response.Body)
	if response.StatusCode == http.StatusNotModified {
		return previous, nil
	}
	var body io.Reader = response.Body
	if response.Header.Get("Content-Encoding") == "gzip" {
		body, err = gzip.NewReader(body)
		if err != nil {
			return nil, err
		}
	}
	charts, err := read(body)
	if err != nil {
		return nil, err
	}
	fetched := &fetchedIndex{ETag: response.Header.Get("ETag"), Charts: charts}
	// A file served in the second it was written can change again under the same date.
	if modified := response.Header.Get("Last-Modified"); modified != response.Header.Get("Date") {
		fetched.LastModified = modified
	}
	return fetched, nil
}
