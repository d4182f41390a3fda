package release

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"

	helm "helm.sh/helm/v3/pkg/release"
	"pgregory.net/rapid"
)

func plainRecord(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// unpack reads a stored record as Helm does.
func unpack(stored string, into any) error {
	zip, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(stored)))
	if err != nil {
		return err
	}
	data, err := io.ReadAll(zip)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

func TestDamagedRecordsAreRefusedWithoutQuoting(t *testing.T) {
	for _, c := range []struct{ name, stored, want string }{
		{"empty", "", "it is not a Helm release"},
		{"not base64", "hunter2!", "it is not base64"},
		{"cut short", "H4sIAAAAAAAA/6pW", "it doesn't unpack"},
		{"not JSON", plainRecord("hunter2"), "it is not a Helm release"},
		{"null", plainRecord("null"), "it is not a Helm release"},
		{"no info", plainRecord(`{"info": null}`), "it is not a Helm release"},
		{"a time that is none", plainRecord(`{"info": {"deleted": "hunter2"}}`), "it is not a Helm release"},
		{"a null hook", plainRecord(`{"info": {}, "hooks": [null]}`), "it is not a Helm release"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if _, err := decodeRecord(c.stored); err == nil || err.Error() != c.want {
				t.Errorf("got %v, want %s", err, c.want)
			}
		})
	}
}

func TestRecordKeepsWhatItDoesNotKnow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		future := "future" + rapid.String().Draw(t, "field")
		value := rapid.MapOf(rapid.String(), rapid.String()).Draw(t, "value")
		manifest, notes := rapid.String().Draw(t, "manifest"), rapid.String().Draw(t, "notes")
		given, err := json.Marshal(map[string]any{future: value, "manifest": manifest, "version": 7,
			"info": map[string]any{future: value, "status": "deployed", "notes": "stale"}, "hooks": []map[string]any{{"name": "h", "weight": -1}}})
		if err != nil {
			t.Fatal(err)
		}
		r, err := decodeRecord(plainRecord(string(given)))
		if err != nil {
			t.Fatal(err)
		}
		r.info.Status, r.info.Notes, r.note = helm.StatusSuperseded, notes, &note{PreHooksDone: true}
		stored, err := r.encode()
		if err != nil {
			t.Fatal(err)
		}

		var theirs helm.Release
		if err := unpack(stored, &theirs); err != nil || theirs.Manifest != manifest || theirs.Version != 7 ||
			theirs.Info.Status != helm.StatusSuperseded || theirs.Info.Notes != notes || theirs.Hooks[0].Weight != -1 {
			t.Fatalf("Helm reads %+v with %+v (%v)", theirs, theirs.Info, err)
		}
		again, err := decodeRecord(stored)
		if err != nil || !again.note.PreHooksDone {
			t.Fatalf("read back %+v (%v)", again, err)
		}
		want, _ := json.Marshal(value)
		if !bytes.Equal(again.fields[future], want) || !bytes.Equal(again.infoFields[future], want) {
			t.Fatalf("%s became %s and %s", want, again.fields[future], again.infoFields[future])
		}
	})
}

func TestARecordsFieldsAreKeptAsTheyCame(t *testing.T) {
	text := `{"info": {}, "config": null, "chart": {"a": 1}, "chart": {"b": "<` + "\xff" + `", "b": 1e999}, "Version": [ ]}`
	r, err := decodeRecord(plainRecord(text))
	if err != nil {
		t.Fatal(err)
	}
	var got, want map[string]json.RawMessage
	stored, err := r.encode()
	if err := errors.Join(err, unpack(stored, &got), json.Unmarshal([]byte(text), &want)); err != nil {
		t.Fatal(err)
	}
	for _, field := range []string{"config", "chart", "Version"} {
		if !bytes.Equal(got[field], want[field]) {
			t.Errorf("%s: got %q, want %q", field, got[field], want[field])
		}
	}
}

func FuzzRecord(f *testing.F) {
	f.Add([]byte(`{"name":"a","info":{"status":"deployed","deleted":""},"manifest":"---\n",` +
		`"hooks":[{"name":"h","last_run":{}}],"chart":{"metadata":{"name":"c"}}}`))
	f.Add([]byte(`{"info":{"last_deployed":"2026-01-02T03:04:05+01:00"},` +
		`"keelson":{"objects":[{"kind":"A","name":"b"}],"awaited":{"place":-1}}}`))
	f.Add([]byte("\x1f\x8b\x08"))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := decodeRecord(plainRecord(string(data)))
		if err != nil {
			return
		}
		stored, err := r.encode()
		if err != nil {
			t.Fatalf("what was read can't be written: %v", err)
		}
		again, err := decodeRecord(stored)
		if err != nil {
			t.Fatalf("what was written can't be read: %v", err)
		}
		if again.manifest != r.manifest || again.info.Status != r.info.Status || len(again.hooks) != len(r.hooks) ||
			!reflect.DeepEqual(again.fields, r.fields) {
			t.Fatalf("%+v became %+v", r, again)
		}
	})
}
