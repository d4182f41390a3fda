// Package packed stores a record's status that would not fit in etcd as it is. The
// long fields then go, as gzipped JSON, into the one field "packed".
package packed

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

const (
	// maxPlain leaves room for the rest of a record in etcd's 1.5 MiB. What fits stays
	// plain, for kubectl and for older releases.
	maxPlain = 1_400_000
	// longField is the size from which a field is packed.
	longField   = 16 << 10
	maxUnpacked = 256 << 20
)

// Marshal gives the status as it is to be stored.
func Marshal[S any](status S) (json.RawMessage, error) {
	plain, err := json.Marshal(status)
	if err != nil || len(plain) <= maxPlain {
		return plain, err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(plain, &fields); err != nil {
		return nil, err
	}
	long := map[string]json.RawMessage{}
	for name, value := range fields {
		if len(value) >= longField {
			long[name] = value
			delete(fields, name)
		}
	}
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	if err := errors.Join(json.NewEncoder(writer).Encode(long), writer.Close()); err != nil {
		return nil, err
	}
	fields["packed"], err = json.Marshal(compressed.Bytes())
	if err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

// Unpack adds to a status the fields that are packed in its record's JSON, if any are.
func Unpack[S any](record []byte, status *S) error {
	if !bytes.Contains(record, []byte(`"packed"`)) {
		return nil
	}
	var content struct {
		Status struct {
			Packed []byte `json:"packed"`
		} `json:"status"`
	}
	if err := json.Unmarshal(record, &content); err != nil || content.Status.Packed == nil {
		return err
	}
	reader, err := gzip.NewReader(bytes.NewReader(content.Status.Packed))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(reader, maxUnpacked)).Decode(status)
	}
	if err != nil {
		return fmt.Errorf("unpack a record's status: %w", err)
	}
	return nil
}
