package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/storage/memory"

	"keelson.io/keelson/source/git/internal/store"
)

const (
	uploadPack  = "git-upload-pack"
	receivePack = "git-receive-pack"
)

// connector reaches a server's services.
type connector interface {
	open(ctx context.Context, service string) (session, error)
	close()
}

// session is one request to a service, which may speak first.
type session interface {
	advertise() (*packets, error)
	send(request []byte) (*packets, error)
	// end closes the session, and adds to err what the server wrote to stderr.
	end(err error) error
}

// advertisement is what a server says first: its capabilities, and in version 0 its refs.
type advertisement struct {
	version2     bool
	capabilities []string
	// refs are the lines of a version 0 advertisement.
	refs []string
	// tags gives the tag object by which version 0 offers a commit.
	tags map[string]string
}

func (advert *advertisement) has(capability string) bool {
	return slices.Contains(advert.capabilities, capability)
}

// client is a Remote over HTTP or SSH.
type client struct {
	connector connector
	// A stateless server need not be asked again once its capabilities are known.
	stateless bool
	known     atomic.Pointer[advertisement]
	// unfiltered is set once the server has refused the filter that leaves out files.
	unfiltered atomic.Bool
}

func (c *client) Close() { c.connector.close() }

func (c *client) talk(ctx context.Context, service string, talk func(session) error) error {
	s, err := c.connector.open(ctx, service)
	if err == nil {
		err = s.end(talk(s))
	}
	if err != nil {
		c.known.Store(nil)
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return errors.New("the server did not answer in time")
		}
	}
	return err
}

func readAdvertisement(s session) (*advertisement, error) {
	answer, err := s.advertise()
	if err != nil {
		return nil, err
	}
	lines, err := answer.lines()
	if err == nil && len(lines) > 0 && strings.HasPrefix(lines[0], "# service=") {
		lines, err = answer.lines()
	}
	if err != nil || len(lines) == 0 {
		return &advertisement{}, err
	}
	if lines[0] == "version 2" {
		advert := &advertisement{version2: true}
		for _, line := range lines {
			if features, ok := strings.CutPrefix(line, "fetch="); ok {
				advert.capabilities = strings.Fields(features)
			} else if line == "object-format=sha256" {
				return nil, errSHA256
			}
		}
		return advert, nil
	}
	var capabilities string
	lines[0], capabilities, _ = strings.Cut(lines[0], "\x00")
	advert := &advertisement{capabilities: strings.Fields(capabilities), refs: lines, tags: map[string]string{}}
	for i := 1; i < len(lines); i++ {
		if commit, _, _ := strings.Cut(lines[i], " "); strings.HasSuffix(lines[i], "^{}") {
			advert.tags[commit], _, _ = strings.Cut(lines[i-1], " ")
		}
	}
	if advert.has("object-format=sha256") {
		return nil, errSHA256
	}
	return advert, nil
}

var errSHA256 = errors.New("the repository uses SHA-256 object names, which are not supported; use one made with --object-format=sha1")

func (c *client) discover(s session, wantRefs bool) (*advertisement, error) {
	if advert := c.known.Load(); advert != nil && c.stateless && (advert.version2 || !wantRefs) {
		return advert, nil
	}
	advert, err := readAdvertisement(s)
	if err == nil {
		c.known.Store(&advertisement{version2: advert.version2, capabilities: advert.capabilities, tags: advert.tags})
	}
	return advert, err
}

func (c *client) Refs(ctx context.Context, prefixes []string) (map[string]plumbing.Hash, error) {
	var lines []string
	err := c.talk(ctx, uploadPack, func(s session) error {
		advert, err := c.discover(s, true)
		if err != nil {
			return err
		}
		if !advert.version2 {
			lines = advert.refs
			return nil
		}
		var m message
		m.line("command=ls-refs")
		m.delimiter()
		m.line("peel")
		for _, prefix := range prefixes {
			m.line("ref-prefix %s", prefix)
		}
		m.flush()
		answer, err := s.send(m.Bytes())
		if err == nil {
			lines, err = answer.lines()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	refs := map[string]plumbing.Hash{}
	for _, line := range lines {
		fields := strings.Fields(line)
		if len(fields) < 2 || !plumbing.IsHash(fields[0]) || !hasPrefix(fields[1], prefixes) {
			continue
		}
		hash := fields[0]
		if peeled, ok := strings.CutPrefix(fields[len(fields)-1], "peeled:"); ok {
			hash = peeled
		}
		// In version 0 a tag's commit follows it, as "name^{}".
		refs[strings.TrimSuffix(fields[1], "^{}")] = plumbing.NewHash(hash)
	}
	return refs, nil
}

func (c *client) Fetch(ctx context.Context, request Request, into store.Objects) error {
	if request.CommitsOnly && !c.unfiltered.Load() {
		// A server says that it takes filters, but not which.
		if err := c.fetch(ctx, request, into); err == nil || !strings.Contains(err.Error(), "filter") {
			return err
		}
		c.unfiltered.Store(true)
	}
	request.CommitsOnly = false
	return c.fetch(ctx, request, into)
}

func (c *client) fetch(ctx context.Context, request Request, into store.Objects) error {
	var version2 bool
	err := c.talk(ctx, uploadPack, func(s session) error {
		advert, err := c.discover(s, false)
		if err != nil {
			return err
		}
		version2 = advert.version2
		if !version2 && !advert.has("side-band-64k") {
			return errors.New("the server lacks side-band-64k; upgrade it")
		}
		answer, err := s.send(fetchMessage(advert, request))
		if err != nil {
			return err
		}
		pack := &packReader{packets: answer}
		err = store.Unpack(pack, into)
		if err != nil && pack.err != nil {
			return pack.err
		}
		return err
	})
	if version2 && errors.Is(err, errNotOurRef) {
		return ErrAbsent
	}
	return err
}

func fetchMessage(advert *advertisement, request Request) []byte {
	var m message
	var chosen string
	if advert.version2 {
		m.line("command=fetch")
		m.delimiter()
		for _, feature := range []string{"thin-pack", "ofs-delta", "no-progress"} {
			m.line("%s", feature)
		}
	} else {
		// Some servers insist on multi_ack, though one round never needs it.
		for _, feature := range []string{"multi_ack_detailed", "side-band-64k", "thin-pack", "ofs-delta", "no-progress", "shallow", "filter"} {
			if advert.has(feature) {
				chosen += " " + feature
			}
		}
	}
	for _, want := range request.Wants {
		m.line("want %s%s", cmp.Or(advert.tags[want.String()], want.String()), chosen)
		chosen = ""
	}
	haves := request.Haves
	if advert.has("shallow") {
		for _, have := range haves {
			m.line("shallow %s", have)
		}
		m.line("deepen %d", request.Depth)
	} else {
		haves = nil // The server would assume that the cache has their parents too.
	}
	if request.CommitsOnly && advert.has("filter") {
		m.line("filter tree:0")
	}
	if !advert.version2 {
		m.flush()
	}
	for _, have := range haves {
		m.line("have %s", have)
	}
	m.line("done")
	if advert.version2 {
		m.flush()
	}
	return m.Bytes()
}

func (c *client) Push(ctx context.Context, ref string, old plumbing.Hash, text []byte, when time.Time) error {
	objects := memory.NewStorage()
	hashes, err := writeNote(objects, text, when)
	if err != nil {
		return err
	}
	var m message
	m.line("%s %s %s\x00report-status side-band-64k", old, hashes[0], ref)
	m.flush()
	if _, err := packfile.NewEncoder(&m, objects, false).Encode(hashes, 0); err != nil {
		return err
	}
	return c.talk(ctx, receivePack, func(s session) error {
		// The advertisement lists every ref, so it is asked for only where it must be.
		if !c.stateless {
			if _, err := readAdvertisement(s); err != nil {
				return err
			}
		}
		answer, err := s.send(m.Bytes())
		if err != nil {
			return err
		}
		lines, remarks, err := answer.pushReport()
		if err != nil {
			return err
		}
		if !slices.Contains(lines, "ok "+ref) {
			why := strings.TrimPrefix(strings.Join(lines, ", "), "unpack ok, ng ")
			return fmt.Errorf("the server refused the push: %s%s", Sanitize(why), aside(remarks))
		}
		return nil
	})
}
