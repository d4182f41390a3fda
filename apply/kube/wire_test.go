package kube

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	kjson "sigs.k8s.io/json"
)

func TestMetadataIsTheSameInBothFormats(t *testing.T) {
	sent := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: "a", ResourceVersion: "7", Labels: map[string]string{"b": "c"},
		ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "keelson", FieldsV1: metav1.NewFieldsV1("{\"f:spec\":{\"f:a<b&c\u2028\":{}}}")}}}}
	asJSON, err := json.Marshal(sent)
	if err != nil {
		t.Fatal(err)
	}
	var asProtobuf bytes.Buffer
	if err := protobuf.NewSerializer(nil, nil).Encode(sent, &asProtobuf); err != nil {
		t.Fatal(err)
	}
	want, jsonErr := decodeObject(asJSON)
	got, err := decodeObject(asProtobuf.Bytes())
	if err != nil || jsonErr != nil {
		t.Fatal(err, jsonErr)
	}
	if got.Name != "a" || !reflect.DeepEqual(got.ObjectMeta, want.ObjectMeta) {
		t.Errorf("protobuf gave %v, and JSON %v", got.ObjectMeta, want.ObjectMeta)
	}
}

func TestJSONIsReadAsClientGoReadsIt(t *testing.T) {
	for _, metadata := range []string{
		`null`,
		`{"Name": "other", "creationTimestamp": null, "deletionTimestamp": null, "labels": null, "finalizers": null}`,
		`{"labels": {}, "finalizers": [], "annotations": {"a": null}, "deletionTimestamp": "2026-01-02T03:04:05Z"}`,
		`{"name": "a", "name": "b", "labels": {"a": "1", "a": "2"}, "generation": 9007199254740993}`,
		`{"name": "a` + "\xff" + `\ud800", "managedFields": [{"time": null, "fieldsV1": {"f:\u003c": { }}}]}`,
	} {
		data := []byte(`{"kind": "Pod", "apiVersion": "v1", "metadata": ` + metadata + `}`)
		var got, want metav1.PartialObjectMetadata
		err := errors.Join(decode(data, &got), kjson.UnmarshalCaseSensitivePreserveInts(data, &want))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v and %v, want %+v", metadata, got, err, want)
		}
	}
}

func TestAWatchGivesEachEventAtOnceAndTellsAnEndFromABreak(t *testing.T) {
	for rest, isEnd := range map[string]bool{"": true, "\n": true, "\n" + `{"type": "ADD`: false} {
		body, server := io.Pipe()
		read, taken := eventsOf(runtime.ContentTypeJSON, body), make(chan struct{})
		go func() {
			_, _ = io.WriteString(server, `{"type": "ADDED", "object": {"a": 1}}`)
			<-taken
			_, err := io.WriteString(server, rest)
			server.CloseWithError(err)
		}()
		var event metav1.WatchEvent
		if err := read(&event); err != nil || event.Type != "ADDED" || string(event.Object.Raw) != `{"a": 1}` {
			t.Errorf("got %+v and %v", event, err)
		}
		close(taken)
		if err := read(&event); err == nil || errors.Is(err, io.EOF) != isEnd {
			t.Errorf("after %q, got %v", rest, err)
		}
	}
}
