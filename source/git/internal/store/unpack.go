package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

const maxObjects = 2_000_000

// limits bound one fetch, in bytes.
type limits struct {
	// unpacked counts what is stored together with the deltas that wait for their base.
	unpacked int64
	// waiting counts those deltas alone, since they are held in memory.
	waiting int64
}

// deltaOverhead is roughly what a waiting delta costs beside its data.
const deltaOverhead = 128

// delta is an object stated as changes to another, found by offset or by hash.
type delta struct {
	header *packfile.ObjectHeader
	data   []byte
}

func (d delta) size() int64 { return int64(len(d.data)) + deltaOverhead }

type unpacker struct {
	into     Objects
	limits   limits
	byOffset map[int64]plumbing.Hash
	// waiting holds the deltas whose base has not been seen.
	waiting                   []delta
	storedBytes, waitingBytes int64
}

// Unpack streams a pack into a store. Only deltas, with their bases and
// results, are held in memory. A delta whose base the store lacks is dropped:
// callers check that they got what they need.
func Unpack(pack io.Reader, into Objects) error {
	return unpack(pack, into, limits{unpacked: 4 << 30, waiting: 2 * maxObjectBytes})
}

func unpack(pack io.Reader, into Objects, limits limits) error {
	scanner := packfile.NewScanner(pack)
	_, count, err := scanner.Header()
	if err != nil {
		return err
	}
	if count > maxObjects {
		return fmt.Errorf("the fetch is over the limit of %d objects", maxObjects)
	}
	u := unpacker{into: into, limits: limits, byOffset: map[int64]plumbing.Hash{}}
	for range count {
		header, err := scanner.NextObjectHeader()
		if err != nil {
			return err
		}
		inflate := func(w io.Writer) error {
			_, _, err := scanner.NextObject(w)
			return err
		}
		if !header.Type.IsDelta() {
			if err := u.put(header.Offset, header.Type, header.Length, inflate); err != nil {
				return err
			}
			continue
		}
		if header.Length > maxObjectBytes {
			return errLargeDelta
		}
		var data bytes.Buffer
		if err := inflate(&data); err != nil {
			return err
		}
		if err := u.patch(delta{header, data.Bytes()}); err != nil {
			return err
		}
	}
	if err := u.retryWaiting(); err != nil {
		return err
	}
	_, err = scanner.Checksum()
	return err
}

// retryWaiting patches the waiting deltas until a round finds no new base.
func (u *unpacker) retryWaiting() error {
	for {
		round := u.waiting
		u.waiting = nil
		for _, d := range round {
			u.waitingBytes -= d.size()
			if err := u.patch(d); err != nil {
				return err
			}
		}
		if len(u.waiting) == len(round) {
			return nil
		}
	}
}

func (u *unpacker) checkLimits() error {
	if u.storedBytes+u.waitingBytes > u.limits.unpacked {
		return fmt.Errorf("the fetch is over the limit of %d GiB", u.limits.unpacked>>30)
	}
	if u.waitingBytes > u.limits.waiting {
		return fmt.Errorf("the fetch is over the limit of %d MiB of changes to files that it has not sent; "+
			"remove the git cache to fetch afresh", u.limits.waiting>>20)
	}
	return nil
}

var errLargeDelta = fmt.Errorf("a changed file is over the limit of %d MiB", maxObjectBytes>>20)

func (u *unpacker) put(offset int64, kind plumbing.ObjectType, size int64, write func(io.Writer) error) (err error) {
	u.storedBytes += size
	if err := u.checkLimits(); err != nil {
		return err
	}
	u.byOffset[offset], err = u.into.Put(kind, size, write)
	return err
}

// patch stores a delta's result, or adds it to waiting if its base is not there.
func (u *unpacker) patch(d delta) error {
	hash := d.header.Reference
	if d.header.Type == plumbing.OFSDeltaObject {
		hash = u.byOffset[d.header.OffsetReference]
	}
	kind, base, err := u.into.Get(hash)
	if errors.Is(err, ErrMissing) {
		u.waiting = append(u.waiting, d)
		u.waitingBytes += d.size()
		return u.checkLimits()
	} else if err != nil {
		return err
	}
	// A delta starts with the sizes of its base and of its result.
	if _, n := binary.Uvarint(d.data); n > 0 {
		if size, _ := binary.Uvarint(d.data[n:]); size > maxObjectBytes {
			return errLargeDelta
		}
	}
	data, err := packfile.PatchDelta(base, d.data)
	if err != nil {
		return err
	}
	return u.put(d.header.Offset, kind, int64(len(data)), func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}
