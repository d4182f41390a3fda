package chart

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"keelson.io/keelson/source/chart/internal/tgz"
)

// get returns a response of 200, or of 304 if header makes the request conditional.
func get(ctx context.Context, client *http.Client, address *url.URL, header http.Header) (*http.Response, error) {
	request := (&http.Request{Method: http.MethodGet, URL: address, Header: header}).WithContext(ctx)
	response, err := client.Do(request)
	if err != nil {
		return nil, explainNetwork(err)
	}
	conditional := header.Get("If-None-Match")+header.Get("If-Modified-Since") != ""
	if response.StatusCode == http.StatusOK || response.StatusCode == http.StatusNotModified && conditional {
		return response, nil
	}
	discard(response.Body)
	if strings.HasPrefix(response.Request.Header.Get("Authorization"), "Bearer ") {
		return nil, statusError(response.StatusCode, "that the server which gave out the token still runs")
	}
	return nil, statusError(response.StatusCode, "authSecret, and authPassCredentials if the archive is on another host")
}

// discard closes a body that was only read, where a failure to close loses nothing.
func discard(body io.Closer) { _ = body.Close() }

// statusError leaves out the server's own words, which could be any page's.
func statusError(code int, credentialFields string) error {
	cause := fmt.Sprintf("the server answered %d %s", code, http.StatusText(code))
	switch code {
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%s; check %s", cause, credentialFields)
	case http.StatusNotFound:
		return fmt.Errorf("%s; check the address", cause)
	}
	return errors.New(cause)
}

// certificateRequired is the TLS alert of that name. A peer's alert has a private type with the same text.
const certificateRequired = tls.AlertError(116)

// explainNetwork drops the URL from err, since a redirect's may be signed, and adds the next step.
func explainNetwork(err error) error {
	var withURL *url.Error
	if errors.As(err, &withURL) {
		err = withURL.Err
	}
	var untrusted *tls.CertificateVerificationError
	var alert *net.OpError
	switch {
	case errors.As(err, &untrusted):
		return fmt.Errorf("%w; give the server's CA in repoCA or repoCAConfigMap, and use a name that its certificate has", err)
	case errors.Is(err, http.ErrSchemeMismatch):
		return errors.New("the server speaks plain HTTP; write http://, or set plainHTTP for a registry")
	case errors.As(err, &alert) && alert.Err.Error() == certificateRequired.Error():
		return fmt.Errorf("%w; put tls.crt and tls.key in authSecret", err)
	case strings.HasPrefix(err.Error(), "failed to parse Location"):
		return errors.New("the server redirected to an address that is not a URL")
	}
	return err
}

func download(ctx context.Context, client *http.Client, address *url.URL) (archive *Archive, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("fetch %s: %w", display(address), err)
		}
	}()
	response, err := get(ctx, client, address, http.Header{"Accept": {"application/gzip, application/octet-stream, */*"}})
	if err != nil {
		return nil, err
	}
	defer discard(response.Body)
	data, err := tgz.Read(response.Body, response.ContentLength)
	if err != nil {
		return nil, err
	}
	return newArchive(data)
}
