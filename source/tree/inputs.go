package tree

import (
	"crypto/sha256"
	"errors"
	"io/fs"

	"keelson.io/keelson/source/internal/fserror"
	"keelson.io/keelson/source/internal/manifest"
	"keelson.io/keelson/source/internal/sops"
	"keelson.io/keelson/source/snapshot"
)

// absent is the stamp of a path that was looked for and not found.
const absent = "\x00absent"

// outcome is a unit's file, with all that it was made from.
type outcome struct {
	file   snapshot.File
	inputs []input
	// variables is the view's digest, and keys the keys' stamp if any were needed.
	variables, keys string
	// substituted says that the file has placeholders, or may have.
	substituted bool
	// placeholders are those whose values were looked up.
	placeholders map[string]bool
	build        buildState
}

// input is one path that was read. With no stamp, it is read again next time.
type input struct {
	path, stamp string
	sum         [sha256.Size]byte
}

func stamp(entry *Entry) string {
	switch {
	case entry == nil:
		return absent
	case entry.Problem != "":
		return ""
	}
	return entry.ID
}

func (p *pass) sameSettings(old *outcome) bool {
	return old != nil && old.variables == p.view.Digest() && (old.keys == "" || old.keys == p.keys().Stamp) && p.sameBuild(old)
}

// untouched reports whether the stamps alone show that a unit's last outcome is still current.
func (p *pass) untouched(u *unit) bool {
	if !p.sameSettings(u.last) {
		return false
	}
	for i := range u.last.inputs {
		in, entry := &u.last.inputs[i], u.entry
		if in.path != u.path {
			entry = p.entry(in.path)
		}
		if in.stamp == "" || in.stamp != stamp(entry) {
			return false
		}
	}
	return true
}

// read returns an entry's content. The error is ErrWriting or a snapshot.Fault.
func (p *pass) read(entry *Entry) ([]byte, error) {
	switch {
	case entry.Problem != "":
		return nil, snapshot.Fault{File: entry.Path, Cause: entry.Problem}
	case entry.Size > manifest.MaxFileSize:
		return nil, manifest.TooLarge(entry.Path)
	}
	data, err := p.content(entry.Path)
	switch {
	case errors.Is(err, ErrWriting):
		return nil, ErrWriting
	case err != nil:
		return nil, asFault(entry.Path, err)
	case len(data) > manifest.MaxFileSize:
		return nil, manifest.TooLarge(entry.Path)
	}
	return data, nil
}

func asFault(name string, err error) snapshot.Fault {
	fault, ok := errors.AsType[snapshot.Fault](err)
	err = fserror.WithoutPath(err)
	switch {
	case ok:
	case errors.Is(err, ErrWriting):
		fault = snapshot.Fault{Cause: err.Error(), Hint: "it is read once its writer closes it"}
	case errors.Is(err, fs.ErrPermission):
		fault = snapshot.Fault{Cause: "can't read the file: " + err.Error(), Hint: "let Keelson's user read it"}
	default:
		fault = snapshot.Fault{Cause: "can't read the file: " + err.Error()}
	}
	fault.File = name
	return fault
}

// reader reads each file of one unit once, and notes it as an input.
type reader struct {
	*pass
	contents map[string]content
	outcome  outcome
	writing  bool
	secrets  sops.Secrets
}

type content struct {
	input
	data  []byte
	err   error
	noted bool
}

func (r *reader) peek(name string) content {
	c, ok := r.contents[name]
	if ok {
		return c
	}
	entry := r.entry(name)
	c = content{input: input{path: name, stamp: absent}, err: fs.ErrNotExist}
	if entry != nil {
		c.stamp = ""
		c.data, c.err = r.read(entry)
		if c.err == nil {
			c.stamp, c.sum = stamp(entry), sha256.Sum256(c.data)
		}
	}
	r.contents[name] = c
	return c
}

func (r *reader) open(name string) ([]byte, error) {
	c := r.peek(name)
	if !c.noted {
		c.noted, r.outcome.inputs = true, append(r.outcome.inputs, c.input)
		r.contents[name] = c
	}
	r.writing = r.writing || errors.Is(c.err, ErrWriting)
	return c.data, c.err
}

func (r *reader) useKeys() *sops.Keys {
	r.outcome.keys = r.keys().Stamp
	return r.keys()
}

// restamp returns an old outcome under new stamps, if its inputs' content is
// what it was, and otherwise nil.
func (r *reader) restamp(old *outcome) *outcome {
	if !r.sameSettings(old) {
		return nil
	}
	renewed := *old
	renewed.inputs = make([]input, len(old.inputs))
	for i, in := range old.inputs {
		if in.stamp == "" || in.stamp != stamp(r.entry(in.path)) {
			now := r.peek(in.path)
			if now.err != nil || now.sum != in.sum {
				return nil
			}
			in = now.input
		}
		renewed.inputs[i] = in
	}
	return &renewed
}
