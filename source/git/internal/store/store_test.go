package store

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// packed is a blob of a pack, which is sent as a delta if it has a base.
type packed struct{ content, base string }

func hashOf(content string) plumbing.Hash {
	return plumbing.ComputeHash(plumbing.BlobObject, []byte(content))
}

func packOf(objects ...packed) []byte {
	pack := binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), uint32(len(objects)))
	for _, object := range objects {
		kind, data := plumbing.BlobObject, []byte(object.content)
		if object.base != "" {
			kind, data = plumbing.REFDeltaObject, packfile.DiffDelta([]byte(object.base), data)
		}
		pack = append(pack, 0x80|byte(kind)<<4|byte(len(data)&15))
		pack = binary.AppendUvarint(pack, uint64(len(data)>>4))
		if object.base != "" {
			base := hashOf(object.base)
			pack = append(pack, base[:]...)
		}
		var compressed bytes.Buffer
		writer := zlib.NewWriter(&compressed)
		_, _ = writer.Write(data) // A buffer takes every write.
		_ = writer.Close()
		pack = append(pack, compressed.Bytes()...)
	}
	sum := sha1.Sum(pack)
	return append(pack, sum[:]...)
}

func TestWaitingDeltasCountInTheLimits(t *testing.T) {
	a, b, c := strings.Repeat("a", 1000), strings.Repeat("b", 1000), strings.Repeat("c", 1000)
	withoutBase := []packed{{a, ""}, {b, "absent"}, {c, "absent"}}
	for _, row := range []struct {
		name    string
		objects []packed
		limits  limits
		refusal string
		stored  []string
	}{
		{"bases that come last are counted once", []packed{{c, b}, {b, a}, {a, ""}}, limits{3500, 2500}, "", []string{a, b, c}},
		{"deltas with no base are dropped", withoutBase, limits{3500, 2500}, "", []string{a}},
		{"deltas take the fetch past its limit", withoutBase, limits{2500, 2500}, "GiB", nil},
		{"deltas fill the memory", withoutBase, limits{3500, 1500}, "has not sent", nil},
	} {
		t.Run(row.name, func(t *testing.T) {
			disk := NewDisk(t.TempDir())
			err := unpack(bytes.NewReader(packOf(row.objects...)), disk, row.limits)
			if (err != nil) != (row.refusal != "") || !strings.Contains(fmt.Sprint(err), row.refusal) {
				t.Fatalf("got %v, want %q", err, row.refusal)
			}
			for _, content := range row.stored {
				if _, data, err := disk.Get(hashOf(content)); string(data) != content {
					t.Errorf("%.3s... is not stored: %v", content, err)
				}
			}
		})
	}
}

func TestAFailedSyncIsReportedAndTriedAgain(t *testing.T) {
	for _, count := range []int{1, syncSingly + 1} {
		dir := t.TempDir() + "/objects"
		disk := NewDisk(dir)
		for range count {
			if _, err := disk.Put(plumbing.BlobObject, 0, func(io.Writer) error { return nil }); err != nil {
				t.Fatal(err)
			}
		}
		if err := os.Rename(dir, dir+".away"); err != nil {
			t.Fatal(err)
		}
		first, second := disk.Sync(), disk.Sync()
		if first == nil || second == nil {
			t.Errorf("%d objects passed for flushed while their folder was gone", count)
		}
		if err := os.Rename(dir+".away", dir); err != nil {
			t.Fatal(err)
		}
		if err := disk.Sync(); err != nil {
			t.Errorf("%d objects: %v", count, err)
		}
	}
}

// FuzzUnpack checks that a pack is refused, or else stored with the right hashes.
func FuzzUnpack(f *testing.F) {
	f.Add(packOf(packed{"changed", "base"}, packed{"base", ""}))
	f.Add(packOf(packed{"changed", "absent"})[:30])
	f.Fuzz(func(t *testing.T, pack []byte) {
		dir := t.TempDir()
		disk := NewDisk(dir)
		if unpack(bytes.NewReader(pack), disk, limits{1 << 20, 1 << 20}) != nil {
			return
		}
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if _, _, err := disk.Get(plumbing.NewHash(entry.Name())); err != nil {
				t.Error(err)
			}
		}
	})
}
