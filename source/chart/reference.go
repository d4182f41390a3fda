package chart

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"strings"
)

const (
	apiPlaceholder = "%{KUBERNETES_API}%"
	staticPrefix   = "https://" + apiPlaceholder + "/static"
	stableRepo     = "https://charts.helm.sh/stable"
)

type kind int

const (
	atURL kind = iota
	inRepository
	inRegistry
	staticChart
	staticRepository
)

// reference is a Request that has been understood. Credentials written in a
// URL have moved to Username and Password.
type reference struct {
	Request
	kind kind
	// url is of the archive, the repository or the registry's repository.
	url *url.URL
	// path is below /static/. If source is set, only the files of that source count.
	path, source string
	// name is the chart's in a repository.
	name string
}

func parseReference(request Request) (*reference, error) {
	ref := &reference{Request: request}
	ref.Version = strings.TrimSpace(ref.Version)
	chart, repo := strings.TrimSpace(ref.Chart), strings.TrimSpace(ref.Repo)
	isAddress := strings.Contains(chart, "://")
	if name, ok := strings.CutPrefix(chart, "stable/"); ok && repo == "" {
		chart, repo = name, stableRepo
	}
	switch {
	case chart == "":
		return nil, errors.New("no chart is named; set chart or chartContent")
	case isAddress && repo != "":
		return nil, errors.New("chart is an address, so repo can't be set too; remove repo, or make chart a plain name")
	case isAddress:
		return ref, ref.locate("chart", chart, atURL, staticChart)
	case strings.HasPrefix(repo, "oci://"):
		return nil, errors.New("repo can't be an OCI registry; remove it and write chart: oci://<registry>/<path>/<name>")
	case repo != "":
		ref.name = chart
		return ref, ref.locate("repo", repo, inRepository, staticRepository)
	case strings.IndexAny(chart, "/.~") == 0 || strings.HasSuffix(chart, ".tgz"):
		return nil, errPath("chart")
	}
	return nil, errors.New("chart is a name but no repo is set; set repo to the repository's URL, and chart to the name alone")
}

func errPath(field string) error {
	return fmt.Errorf("%s can't be a path on the server; put the chart in the static directory or the source, and write %s/<path>",
		field, staticPrefix)
}

// locate parses the address in a field. No error repeats it: it may hold a password.
func (ref *reference) locate(field, address string, remote, static kind) error {
	if rest, ok := strings.CutPrefix(address, staticPrefix); ok && (rest == "" || rest[0] == '/') {
		rest, query, _ := strings.Cut(rest, "?")
		parameters, _ := url.ParseQuery(query) // Any other parameter is ignored.
		ref.source = parameters.Get("source")
		if unescaped, err := url.PathUnescape(rest); err == nil {
			rest = unescaped
		}
		ref.kind, ref.path = static, path.Clean(strings.TrimLeft(rest, "/"))
		if !fs.ValidPath(ref.path) {
			return fmt.Errorf(`%s leads out of /static/; remove the ".." from it`, field)
		}
		return nil
	}
	if strings.Contains(address, apiPlaceholder) {
		return fmt.Errorf("%s uses %s, which works only as %s/<path>", field, apiPlaceholder, staticPrefix)
	}
	parsed, err := url.Parse(address)
	switch {
	case err != nil:
		return fmt.Errorf("%s is not a valid URL; look for spaces, unfilled variables, or a password that needs escaping", field)
	case parsed.Scheme == "file" || strings.IndexAny(address, "/.~") == 0:
		return errPath(field)
	case parsed.Host != "" && parsed.Scheme == "oci":
		ref.kind = inRegistry
	case parsed.Host != "" && (parsed.Scheme == "http" || parsed.Scheme == "https"):
		ref.kind = remote
	default:
		return fmt.Errorf("%s must start with https://, http:// or oci:// and a host", field)
	}
	if parsed.User != nil && ref.Username == "" && ref.Password == "" {
		ref.Username = parsed.User.Username()
		ref.Password, _ = parsed.User.Password()
	}
	parsed.User, parsed.Fragment = nil, ""
	if ref.kind != atURL {
		parsed.Path, parsed.RawPath = strings.TrimRight(parsed.Path, "/"), strings.TrimRight(parsed.RawPath, "/")
	}
	ref.url = parsed
	return nil
}

// identity is the same for requests that ask for the same remote chart.
func (ref *reference) identity() string {
	if ref.kind == atURL {
		return hashOf(ref.url.String())
	}
	return hashOf(ref.url.String(), ref.name, ref.Version)
}

// credentialsKey is empty for a request that has no credentials.
func (ref *reference) credentialsKey() string {
	parts := []string{ref.Username, ref.Password, ref.Token, string(ref.ClientCert), string(ref.ClientKey), string(ref.DockerConfig)}
	if strings.Join(parts, "") == "" {
		return ""
	}
	return hashOf(append(parts, ref.Scope)...)
}

// accessKey is the same for requests that may share a server's answer: they
// show the same credentials and trust the same servers.
func (ref *reference) accessKey() string {
	return hashOf(ref.credentialsKey(), string(ref.CA), fmt.Sprint(ref.PassCredentials, ref.PlainHTTP, ref.InsecureSkipTLSVerify))
}

func hashOf(parts ...string) string {
	var all []byte
	for _, part := range parts {
		all = fmt.Appendf(all, "%d:%s", len(part), part)
	}
	sum := sha256.Sum256(all)
	return hex.EncodeToString(sum[:])
}

// display returns an address without the parts that can hold credentials.
func display(address *url.URL) string {
	return (&url.URL{Scheme: address.Scheme, Host: address.Host, Path: address.Path}).String()
}
