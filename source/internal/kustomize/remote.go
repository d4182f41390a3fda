package kustomize

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/snapshot"
)

// maxRemotes ends a chain of remote bases that has no end of its own.
const maxRemotes = 200

// ErrOffline is a Fetcher's answer when it would need the network, and is not to use it.
var ErrOffline = errors.New("it has not been fetched")

// ErrChanged is a Fetcher's answer when an address no longer gives what it was pinned to.
var ErrChanged = errors.New("it has changed since it was pinned, and the cache has no copy")

// Fetcher gets what a build needs from outside its source. It is safe for concurrent use.
type Fetcher interface {
	// Admit says why an address is refused, if it is, and otherwise which of its meanings may be fetched.
	Admit(Address) (Address, error)
	Fetch(context.Context, Request) (*Fetched, error)
}

// Request asks for an address on behalf of one kustomization.
type Request struct {
	Address
	Kustomization string
	// Pin is what the cluster's record says that the address resolved to.
	Pin string
	// Retry has the address resolved anew when it changes.
	Retry string
}

// Fetched is a remote base, file or chart.
type Fetched struct {
	// Files has a base or a file, at Entry.
	Files fs.FS
	Entry string
	// Archive is a chart's tarball.
	Archive []byte
	// Pin identifies the content.
	Pin string
	// Fresh says that the content came over the network just now.
	Fresh bool
	// Release ends the use of Files. With keep, what was read of them serves later builds.
	Release func(keep bool) error
}

// fetch gives nil if the address can't be had, or not yet.
func (g *gatherer) fetch(s scope, at document.Position, address Address) *Fetched {
	if g.input.Fetcher == nil {
		g.Opaque = true
		g.report(s, at.Fault(`copy its files into the source, or start a local path with "./"`,
			"this names a remote base, file or chart, and those are not fetched"))
		return nil
	}
	address, err := g.input.Fetcher.Admit(address)
	key := pinKey(address, g.input.Retry)
	// What a pinned remote holds has been built before, so no object is on its way there.
	g.Opaque = g.Opaque || g.input.Pins[key] == ""
	if err != nil {
		refusal := asFault(err)
		g.report(s, at.Fault(refusal.Hint, "%s", refusal.Cause))
		return nil
	}
	if len(g.fetched) >= maxRemotes {
		g.report(s, at.Fault("split it into several kustomizations", "the build has more than the limit of %d remotes", maxRemotes))
		return nil
	}
	if !g.mayWait() {
		return nil
	}
	fetched, err := g.input.Fetcher.Fetch(g.ctx, Request{address, g.input.Name, g.input.Pins[key], g.input.Retry})
	switch {
	case errors.Is(err, ErrOffline):
		g.Unfetched = true
		g.report(s, advice(at, "add --fetch", "the kustomization is not checked, as %s needs the network", address))
		return nil
	case errors.Is(err, ErrChanged):
		g.Transient = true
		g.report(s, at.Fault("to take it as it is now, give the kustomization a retry in keelson.yaml", "can't use %s: %s", address, err))
		return nil
	case err != nil:
		g.Transient, g.Opaque = true, true
		g.report(s, at.Fault("meanwhile the objects of the last good build stay", "can't fetch %s: %s", address, err))
		return nil
	}
	if g.Pins == nil {
		g.Pins = snapshot.Pins{}
	}
	g.Pins[key] = fetched.Pin
	g.Opaque = g.Opaque || fetched.Pin != g.input.Pins[key]
	g.fetched = append(g.fetched, fetched)
	return fetched
}

// mayWait reports whether the network or a child process may be used now, and is still of use.
func (g *gatherer) mayWait() bool {
	g.postponed = g.ctx == nil
	return g.ctx != nil && !g.Failed()
}

// pinKey is a digest, because a URL may carry a token.
func pinKey(a Address, retry string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", a.Identity(), retry))
	return fmt.Sprintf("%x", sum[:8])
}

// Identity is the same for addresses that mean the same. It holds any credentials that they do.
func (a Address) Identity() string {
	return fmt.Sprintf("%q", []string{a.File, a.Repository, a.Ref, a.Folder, a.Chart, a.ChartRepository, a.ChartVersion})
}

// releaseFetched keeps only what made a good build, so that a server's error page is never pinned.
func (g *gatherer) releaseFetched() {
	keep := !g.Failed() && !g.Unfetched
	for _, fetched := range g.fetched {
		g.Transient = g.Transient || fetched.Fresh && g.Failed()
		if err := fetched.Release(keep); err != nil {
			g.reportOfBuild(asFault(err))
		}
	}
}

// remote gives the origin that a remote reference names, or nil.
func (g *gatherer) remote(s scope, ref reference) *origin {
	address, err := parseAddress(ref.text, ref.role)
	if err != nil {
		g.Opaque = true
		g.report(s, ref.Fault(`write it like https://host/owner/repository//folder?ref=v1, or start a local path with "./"`, "%s", err))
		return nil
	}
	if known, seen := g.remotes[address]; seen {
		return known
	}
	g.remotes[address] = nil
	fetched := g.fetch(s, ref.Position, address)
	if fetched == nil {
		return nil
	}
	o := newRemoteOrigin(fmt.Sprintf("⁅remote %d⁆", len(g.remotes)), fetched.Files)
	o.address, o.entry = address, path.Join(o.root, fetched.Entry)
	o.namedBy, o.namedAt = s, ref.Position
	g.remotes[address] = o
	// A file that a server has cut to nothing must not pass for one that was emptied on purpose.
	if data, err := o.read(o.entry); err == nil && ref.role == resource && !HasObjects(data) {
		g.report(s, ref.Fault("check the URL, which must be of the raw file", "%s holds no Kubernetes object", address))
		g.remotes[address] = nil
	}
	return g.remotes[address]
}

// HasObjects tells a manifest from an empty file or a web page.
func HasObjects(data []byte) bool {
	text, fault := document.Decode(data)
	if fault != nil {
		return false
	}
	for doc := range document.Read(text, false) {
		if doc.Root.Get("kind") != nil {
			return true
		}
	}
	return false
}
