package remote

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// message is a request in git's pkt-line format.
type message struct{ bytes.Buffer }

func (m *message) line(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	fmt.Fprintf(&m.Buffer, "%04x%s\n", len(text)+5, text)
}

func (m *message) flush()     { m.WriteString("0000") }
func (m *message) delimiter() { m.WriteString("0001") }

var errNotGit = errors.New("the answer is not git's smart protocol; check the URL")

// packets reads an answer in pkt-line format.
type packets struct {
	from *bufio.Reader
	buf  []byte
}

func newPackets(from io.Reader) *packets { return &packets{from: bufio.NewReader(from)} }

// next gives a packet, valid until the next call. A flush or delimiter is empty.
func (p *packets) next() ([]byte, error) {
	var head [4]byte
	if _, err := io.ReadFull(p.from, head[:]); errors.Is(err, io.EOF) {
		return nil, io.ErrUnexpectedEOF
	} else if err != nil {
		return nil, err
	}
	size, err := strconv.ParseUint(string(head[:]), 16, 16)
	if err != nil {
		return nil, errNotGit
	}
	if size <= 4 {
		return nil, nil
	}
	if uint64(cap(p.buf)) < size {
		p.buf = make([]byte, size)
	}
	data := p.buf[:size-4]
	if _, err := io.ReadFull(p.from, data); err != nil {
		return nil, err
	}
	if text, ok := bytes.CutPrefix(data, []byte("ERR ")); ok {
		return nil, serverError(string(text))
	}
	return data, nil
}

// errNotOurRef is git's own refusal. In version 2, git offers every commit that it has.
var errNotOurRef = fmt.Errorf("%w", ErrNotOffered)

func serverError(text string) error {
	switch {
	case strings.Contains(text, "not our ref"):
		return errNotOurRef
	case strings.Contains(text, "want ") && strings.Contains(text, "not valid"): // JGit says so of any commit that is no tip.
		return ErrNotOffered
	}
	return fmt.Errorf("the server says: %s", Sanitize(text))
}

// maxList bounds a list of refs.
const maxList = 64 << 20

// lines reads up to the next flush.
func (p *packets) lines() ([]string, error) {
	var lines []string
	for total := 0; total < maxList; {
		data, err := p.next()
		if err != nil || len(data) == 0 {
			return lines, err
		}
		total += len(data)
		lines = append(lines, strings.TrimSuffix(string(data), "\n"))
	}
	return nil, fmt.Errorf("the list of refs is over the limit of %d MiB", maxList>>20)
}

// maxRemarks bounds what is kept of a server's words to a person.
const maxRemarks = 2048

// aside adds to an error what git would show after "remote:".
func aside(remarks []byte) string {
	if text := Sanitize(string(remarks)); text != "" {
		return " (remote: " + text + ")"
	}
	return ""
}

// pushReport reads the answer to a push, which is in side bands if the server has them.
func (p *packets) pushReport() (lines []string, remarks []byte, err error) {
	var report bytes.Buffer
	for report.Len() < maxList {
		data, err := p.next()
		switch {
		case err != nil:
			return nil, nil, fmt.Errorf("%w%s", err, aside(remarks))
		case len(data) == 0:
			report.WriteString("0000")
			lines, err = newPackets(&report).lines()
			return lines, remarks, err
		case data[0] == 1:
			report.Write(data[1:])
		case data[0] > 3:
			fmt.Fprintf(&report, "%04x%s", len(data)+4, data)
		case len(remarks) < maxRemarks:
			remarks = append(remarks, data[1:]...)
		}
	}
	return nil, nil, errNotGit
}

// packReader gives the pack in the answer to a fetch. In every version of the
// protocol that is side band 1; the lines before it tell us nothing we need.
type packReader struct {
	packets *packets
	rest    []byte
	err     error
}

func (r *packReader) Read(into []byte) (int, error) {
	for len(r.rest) == 0 && r.err == nil {
		var data []byte
		data, r.err = r.packets.next()
		switch {
		case len(data) == 0:
		case data[0] == 1:
			r.rest = data[1:]
		case data[0] == 3:
			r.err = serverError(string(data[1:]))
		}
	}
	n := copy(into, r.rest)
	r.rest = r.rest[n:]
	return n, r.err
}
