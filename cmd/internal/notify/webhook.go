package notify

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"syscall"
	"time"
)

const (
	callTimeout = 10 * time.Second
	stopGrace   = time.Second
)

// The whole URL is a credential, so no error here holds any part of it.

func readURL(file string) (string, error) {
	data, err := os.ReadFile(file)
	if err != nil && strings.Contains(file, "://") {
		return "", errors.New("--notify-url-file takes a file, not a URL; put the URL in a file that only Keelson can read")
	}
	if err != nil {
		return "", fmt.Errorf("--notify-url-file: %w", err)
	}
	address := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return "", fmt.Errorf("--notify-url-file: %s must hold one https:// or http:// URL and nothing else", file)
	}
	return address, nil
}

// post reads the file each time, so that a new URL holds at once.
func post(ctx context.Context, urlFile, text string, timeout time.Duration) error {
	address, err := readURL(urlFile)
	if err != nil {
		return err
	}
	body, err := json.Marshal(struct {
		Text string `json:"text"`
	}{text})
	if err != nil {
		return err
	}
	call, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	// A call that is cut off may have arrived, and would be repeated.
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })()
	request, err := http.NewRequestWithContext(call, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return withoutAddress(err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "keelson")
	request.Close = true
	// To follow a redirect would turn the call into a GET, and lose the message.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return withoutAddress(err)
	}
	_ = response.Body.Close() // Only the status counts.
	if response.StatusCode >= http.StatusMultipleChoices {
		return refusal(response.StatusCode)
	}
	return nil
}

// refusal is the HTTP status with which the receiver turned a message down.
type refusal int

func (r refusal) Error() string {
	return fmt.Sprintf("the receiver answered %d %s", int(r), http.StatusText(int(r)))
}

// forGood reports whether the same message would be turned down again.
func (r refusal) forGood() bool {
	later := r == http.StatusRequestTimeout || r == http.StatusTooEarly || r == http.StatusTooManyRequests
	return r >= http.StatusBadRequest && r < http.StatusInternalServerError && !later
}

func withoutAddress(err error) error {
	var (
		lookup      *net.DNSError
		certificate *tls.CertificateVerificationError
		system      syscall.Errno
	)
	switch {
	case errors.As(err, &lookup):
		return errors.New("the receiver's name was not found")
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("the receiver gave no answer in time")
	case errors.As(err, &certificate):
		return errors.New("the receiver's certificate is not trusted")
	case errors.As(err, &system):
		return system
	}
	return errors.New("the receiver gave no HTTP answer")
}
