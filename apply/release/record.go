package release

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/klauspost/compress/gzip"
	helm "helm.sh/helm/v3/pkg/release"
	helmtime "helm.sh/helm/v3/pkg/time"

	"keelson.io/keelson/apply/object"
)

const (
	// maxStored is what a Secret or a ConfigMap can hold.
	maxStored  = 1 << 20
	maxDecoded = 256 << 20
)

// record is one revision in Helm's format. Fields that we don't know, such as
// a newer Helm's, go back as they came.
type record struct {
	Revision
	info     info
	manifest string
	hooks    []*helm.Hook
	// note is nil in a record that somebody else wrote.
	note *note

	fields     map[string]json.RawMessage
	infoFields map[string]json.RawMessage
	labels     map[string]string
}

type info struct {
	FirstDeployed helmtime.Time `json:"first_deployed"`
	LastDeployed  helmtime.Time `json:"last_deployed"`
	Deleted       helmtime.Time `json:"deleted"`
	Description   string        `json:"description"`
	Status        helm.Status   `json:"status"`
	Notes         string        `json:"notes,omitempty"`
}

// note is our own field in a record, which Helm ignores.
type note struct {
	State
	PreHooksDone bool `json:"preHooksDone,omitempty"`
	// Basis digests what the manifest was rendered from, beside the chart.
	Basis string `json:"basis,omitempty"`
	// Awaited is set while a hook's Job or Pod runs.
	Awaited *awaited `json:"awaited,omitempty"`
	// MadeHooks are the hooks' objects that this revision or an earlier one made. They bear no
	// marks, and lose even the hook's annotation when something replaces them.
	MadeHooks []object.Ref `json:"madeHooks,omitempty"`
	// HookEdits are no drift.
	HookEdits []hookEdit `json:"hookEdits,omitempty"`
}

// unmarshalLarge is several times faster than json.Unmarshal on a record's megabytes.
// It is not for Helm's types or ours, as it has other rules for times and durations.
func unmarshalLarge(data []byte, into any) error {
	return jsonv2.Unmarshal(data, into, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

func decodeRecord(stored string) (*record, error) {
	data, err := base64.StdEncoding.DecodeString(stored)
	if err != nil {
		return nil, errors.New("it is not base64")
	}
	if bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		unzip, err := gzip.NewReader(bytes.NewReader(data))
		if err == nil {
			data, err = io.ReadAll(io.LimitReader(unzip, maxDecoded))
		}
		if err != nil {
			return nil, errors.New("it doesn't unpack")
		}
	}
	r := &record{}
	// JSON errors are not passed on: they can quote the release's secrets.
	if unmarshalLarge(data, &r.fields) != nil || json.Unmarshal(r.fields["info"], &r.infoFields) != nil || r.infoFields == nil ||
		!r.read("info", &r.info) || !r.read("manifest", &r.manifest) || !r.read("hooks", &r.hooks) || slices.Contains(r.hooks, nil) {
		return nil, errors.New("it is not a Helm release")
	}
	if !r.read("keelson", &r.note) {
		r.note = nil
	}
	return r, nil
}

func (r *record) read(field string, into any) bool {
	raw, ok := r.fields[field]
	delete(r.fields, field)
	return !ok || json.Unmarshal(raw, into) == nil
}

func (r *record) set(field string, value any) error {
	raw, err := json.Marshal(value)
	r.fields[field] = raw
	return err
}

var zippers = sync.Pool{New: func() any {
	zip, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed)
	return zip
}}

func (r *record) encode() (string, error) {
	known, err := json.Marshal(r.info)
	if err != nil {
		return "", err
	}
	delete(r.infoFields, "notes")
	if err := json.Unmarshal(known, &r.infoFields); err != nil {
		return "", err
	}
	whole := &record{fields: maps.Clone(r.fields)}
	err = errors.Join(whole.set("info", r.infoFields), whole.set("manifest", r.manifest))
	if len(r.hooks) > 0 {
		err = errors.Join(err, whole.set("hooks", r.hooks))
	}
	if r.note != nil {
		err = errors.Join(err, whole.set("keelson", r.note))
	}
	if err != nil {
		return "", err
	}
	fast, _ := zippers.Get().(*gzip.Writer)
	defer zippers.Put(fast)
	stored, err := pack(fast, whole.fields)
	if err == nil && len(stored) > maxStored*3/4 {
		tight, _ := gzip.NewWriterLevel(nil, gzip.BestCompression)
		return pack(tight, whole.fields)
	}
	return stored, err
}

// pack joins the fields by hand, since they are JSON already and can be megabytes.
func pack(zip *gzip.Writer, fields map[string]json.RawMessage) (string, error) {
	var packed bytes.Buffer
	zip.Reset(&packed)
	separator := "{"
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		key, _ := json.Marshal(name)
		// A failed write is reported by Close.
		_, _ = fmt.Fprintf(zip, "%s%s:", separator, key)
		_, _ = zip.Write(fields[name])
		separator = ","
	}
	_, _ = zip.Write([]byte("}"))
	if err := zip.Close(); err != nil {
		return "", err
	}
	zip.Reset(nil)
	return base64.StdEncoding.EncodeToString(packed.Bytes()), nil
}

// chart reads the name and version of the record's chart.
func (r *record) chart() Chart {
	var stored struct {
		Metadata Chart `json:"metadata"`
	}
	_ = json.Unmarshal(r.fields["chart"], &stored) // A record with no chart has no name.
	return stored.Metadata
}
