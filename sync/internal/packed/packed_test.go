package packed_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/packed"
)

func TestTheRecordOfEveryFileFits(t *testing.T) {
	const etcdLimit = 1536 << 10
	random := rand.New(rand.NewPCG(1, 2))
	noise := func(length int) string {
		name := make([]byte, length)
		for i := range name {
			name[i] = "abcdefghijklmnopqrstuvwxyz0123456789"[random.IntN(36)]
		}
		return string(name)
	}
	long := func(i int) string { return fmt.Sprintf("%s%05d", strings.Repeat("n", 248), i) }
	for name, c := range map[string]struct {
		objects      int
		name         func(int) string
		warned, held bool
	}{
		"a small file":                         {objects: 3, name: long},
		"the longest names, all random":        {objects: 5000, name: func(int) string { return noise(253) }},
		"a warning for each object":            {objects: 5000, name: long, warned: true},
		"all renamed, with the old names held": {objects: 10000, name: long, held: true},
	} {
		status := api.ManifestStatus{Path: "big.yaml"}
		for i := range c.objects {
			ref := object.Ref{Kind: "ConfigMap", Namespace: strings.Repeat("s", 63), Name: c.name(i)}
			e := api.Entry{Ref: ref, Hash: fmt.Sprintf("%016x", random.Uint64()), Fields: fmt.Sprintf("%016x", random.Uint64())}
			if c.warned {
				e.Warning = fmt.Sprintf("big.yaml:%d: %s: unknown field", 7*i, ref)
			}
			if c.held {
				status.Held = append(status.Held, api.Hold{ID: ref.ID(), Reason: "it holds data"})
			}
			status.Inventory = append(status.Inventory, e)
		}
		stored, err := packed.Marshal(status)
		if err != nil || len(stored) > etcdLimit-10_000 {
			t.Fatalf("%s: %d bytes, %v", name, len(stored), err)
		}
		var read api.ManifestStatus
		if err := json.Unmarshal(stored, &read); err != nil || read.Path != "big.yaml" || (read.Inventory != nil) != (c.objects == 3) {
			t.Errorf("%s: without unpacking, %d objects of %q, %v", name, len(read.Inventory), read.Path, err)
		}
		if err := packed.Unpack(fmt.Appendf(nil, `{"status":%s}`, stored), &read); err != nil || !reflect.DeepEqual(read, status) {
			t.Errorf("%s: the status came back changed: %v", name, err)
		}
	}
}
