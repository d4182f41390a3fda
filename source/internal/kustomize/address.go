package kustomize

import (
	"cmp"
	"errors"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"keelson.io/keelson/source/internal/document"
)

// Address is what a remote reference may mean. Kustomize takes some URLs for a
// file first, and for a repository if that fails; such an address has both.
type Address struct {
	// File is the URL of one file.
	File string
	// Repository is a git URL, Ref a branch, tag or commit of it, and Folder the base in it.
	Repository, Ref, Folder string
	// Chart is a chart's name, and ChartRepository the URL of its repository or registry.
	Chart, ChartRepository, ChartVersion string
}

// String leaves out the parts of a URL that can hold credentials.
func (a Address) String() string {
	switch {
	case a.Chart != "":
		return "chart " + a.Chart
	case a.File != "":
		return withoutCredentials(a.File)
	}
	text := withoutCredentials(a.Repository)
	if a.Folder != "." {
		text += "//" + a.Folder
	}
	if a.Ref != "" {
		text += "?ref=" + a.Ref
	}
	return text
}

var (
	userInfo = regexp.MustCompile(`://[^/]*@`)
	// gitHost splits a scheme, a user, and the rest of an address.
	gitHost = regexp.MustCompile(`(?i)^(?:git::)?((?:ssh|https?)://)?([^/@]+@)?(.*)$`)
	gitHub  = regexp.MustCompile(`(?i)^github\.com[/:]`)
	// repositoryEnds are the marks by which a path says where its repository ends, the strongest first.
	repositoryEnds = []*regexp.Regexp{
		regexp.MustCompile(`^(.*?_git/[^/]*)(.*)$`),
		regexp.MustCompile(`^(.*?)//(.*)$`),
		regexp.MustCompile(`^(.*?\.git)(/.*|)$`),
	}
	ownerAndName = regexp.MustCompile(`^([^/]+/[^/]+)(.*)$`)
)

func withoutCredentials(address string) string {
	address, _, _ = strings.Cut(userInfo.ReplaceAllString(address, "://"), "?")
	return address
}

// parseAddress reads a remote reference by kustomize's rules. Only a resource can be a repository.
func parseAddress(text string, role role) (Address, error) {
	parsed, err := url.Parse(text)
	isWeb := err == nil && parsed.Host != "" && (parsed.Scheme == "http" || parsed.Scheme == "https")
	if role != resource {
		if !isWeb {
			return Address{}, errors.New("a remote file needs a valid http or https URL")
		}
		return Address{File: text}, nil
	}
	address, marked, err := parseRepository(text)
	if !isWeb {
		return address, err
	}
	isManifest := document.HasExtension(parsed.Path)
	switch {
	case marked && !isManifest:
		return address, err
	case err != nil, isManifest && !marked:
		return Address{File: text}, nil
	}
	address.File = text
	return address, nil
}

// parseRepository also reports whether the text itself marks the end of the repository's path.
func parseRepository(text string) (address Address, marked bool, err error) {
	location, rawQuery, _ := strings.Cut(text, "?")
	query, _ := url.ParseQuery(rawQuery) // As in kustomize, what doesn't parse is left out.
	host, rest, err := splitHost(location)
	if err != nil {
		return Address{}, false, err
	}
	var parts []string
	for _, end := range repositoryEnds {
		if parts == nil {
			parts = end.FindStringSubmatch(rest)
		}
	}
	marked = parts != nil
	if !marked {
		parts = ownerAndName.FindStringSubmatch(rest)
	}
	if parts == nil || parts[1] == "" {
		return Address{}, marked, errors.New("the address names no repository")
	}
	folder := path.Clean(strings.TrimLeft(parts[2], "/"))
	if !filepath.IsLocal(folder) {
		return Address{}, marked, errors.New("the address leads out of its repository")
	}
	return Address{Repository: host + parts[1], Ref: cmp.Or(query.Get("ref"), query.Get("version")), Folder: folder}, marked, nil
}

// splitHost cuts an address after the separator that follows its host.
func splitHost(location string) (host, rest string, err error) {
	parts := gitHost.FindStringSubmatch(location)
	if parts == nil {
		return "", "", errors.New("the address has a line break")
	}
	scheme, user, rest := strings.ToLower(parts[1]), parts[2], parts[3]
	switch {
	case gitHub.MatchString(rest) && (scheme == "ssh://" || scheme == "" && user != ""):
		return cmp.Or(user, "git@") + "github.com:", rest[len("github.com/"):], nil
	case gitHub.MatchString(rest):
		return "https://" + user + "github.com/", rest[len("github.com/"):], nil
	case scheme == "" && user == "":
		return "", "", errors.New("only https, http and ssh addresses are fetched")
	}
	separators := "/"
	if scheme == "" {
		separators = "/:"
	}
	end := strings.IndexAny(rest, separators)
	if end <= 0 {
		return "", "", errors.New("the address needs a host and a path")
	}
	if scheme == "" {
		return user + rest[:end] + ":", rest[end+1:], nil
	}
	return scheme + user + rest[:end+1], rest[end+1:], nil
}
