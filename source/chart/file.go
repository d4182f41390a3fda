package chart

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
)

// FileRequest names a file on a web server. The credentials follow no redirect to another host.
type FileRequest struct {
	URL                string
	Username, Password string
	// CA is trusted beside the system's roots.
	CA       []byte
	MaxBytes int64
}

// Download gets a file that is no chart, over the store's connections and within its deadlines. It caches nothing.
func (s *Store) Download(ctx context.Context, request FileRequest) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	ref := &reference{Request: Request{Username: request.Username, Password: request.Password, CA: request.CA}}
	if err := ref.locate("the address", request.URL, atURL, staticChart); err != nil {
		return nil, err
	}
	if ref.kind != atURL {
		return nil, errors.New("the address must start with https:// or http://")
	}
	client, err := s.network.client(ref)
	if err != nil {
		return nil, err
	}
	response, err := client.Do((&http.Request{Method: http.MethodGet, URL: ref.url, Header: http.Header{}}).WithContext(ctx))
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return nil, withURL.Err // A redirect's URL may be signed.
	} else if err != nil {
		return nil, err
	}
	defer discard(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, statusError(response.StatusCode, "that the file is public, or on the source's own host")
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, request.MaxBytes+1))
	if err == nil && int64(len(data)) > request.MaxBytes {
		return nil, fmt.Errorf("the file is larger than the limit of %d MiB", request.MaxBytes>>20)
	}
	return data, err
}
