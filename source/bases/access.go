package bases

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/transport"

	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/git"
	"keelson.io/keelson/source/internal/document"
)

// server is a protocol, a host and a port. The zero value is that of a path, or of an address that doesn't parse.
type server struct {
	protocol, host string
	port           int
}

func serverOf(address string) server {
	endpoint, err := transport.NewEndpoint(address)
	if err != nil || endpoint.Host == "" {
		return server{}
	}
	usualPort := map[string]int{"http": 80, "https": 443, "ssh": 22}[endpoint.Protocol]
	return server{endpoint.Protocol, strings.ToLower(endpoint.Host), cmp.Or(endpoint.Port, usualPort)}
}

// isHome reports whether an address is on the server that the source's credentials are for.
func (s *Store) isHome(address string) bool {
	home := serverOf(s.options.Source.URL)
	return home != server{} && home == serverOf(address)
}

// hasUser reports whether a web address brings credentials of its own.
func hasUser(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && parsed.User != nil
}

// gitOptions says how to reach a repository.
func (s *Store) gitOptions(address string) (git.Options, error) {
	source := s.options.Source
	options := git.Options{URL: address, Timeout: source.Timeout, Log: source.Log}
	protocol := serverOf(address).protocol
	switch {
	case protocol != "ssh" && protocol != "http" && protocol != "https":
		return options, errors.New("only https, http and ssh addresses are fetched")
	case protocol == "ssh" && s.isHome(address):
		options.Auth = source.Auth
	case protocol == "ssh" && serverOf(source.URL) != server{}:
		// The agent, too, may hold the source's key.
		return options, errors.New("SSH needs a key, and the source's credentials go to no other host; use an https address")
	case protocol == "ssh":
		options.KnownHostsFile = source.KnownHostsFile
	case !s.isHome(address):
		options.Proxy = source.Proxy
	case hasUser(address):
		options.Proxy, options.CAFile = source.Proxy, source.CAFile
	default:
		options.Auth = source.Auth
		home, homeErr := url.Parse(source.URL)
		if parsed, err := url.Parse(address); err == nil && homeErr == nil {
			parsed.User = home.User
			options.URL = parsed.String()
		}
	}
	return options, nil
}

// fileRequest says how to reach a file.
func (s *Store) fileRequest(address string) (request chart.FileRequest, err error) {
	source := s.options.Source
	request.URL = address
	home, err := url.Parse(source.URL)
	if err != nil || !s.isHome(address) {
		return request, nil
	}
	if source.CAFile != "" {
		request.CA, err = document.ReadFile(source.CAFile)
		if err != nil {
			return request, fmt.Errorf("reading the CA: %w", err)
		}
	}
	if hasUser(address) {
		return request, nil
	}
	request.Username = home.User.Username()
	request.Password, _ = home.User.Password()
	if source.TokenFile != "" {
		token, err := document.ReadFile(source.TokenFile)
		if err != nil {
			return request, fmt.Errorf("reading the token: %w", err)
		}
		request.Password = string(bytes.TrimSpace(token))
	}
	if request.Password != "" {
		request.Username = cmp.Or(source.Username, request.Username, "git")
	}
	return request, nil
}
