package kube

import (
	"bytes"
	jsonv1 "encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
)

// accept asks for metadata as protobuf, which costs both ends a fraction of
// JSON's CPU. An aggregated API may offer only JSON, or only whole objects.
// Plain JSON at the end is also what the server then writes its errors in.
func (d Detail) accept(kind string) string {
	if d == Whole {
		return ""
	}
	partial := ";as=" + kind + ";g=meta.k8s.io;v=v1,"
	return runtime.ContentTypeProtobuf + partial + runtime.ContentTypeJSON + partial + runtime.ContentTypeJSON
}

// lenient accepts what client-go does. The decoder is the second version of encoding/json,
// which skips the rest of a large object several times faster than the first.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

var protobufMagic = []byte("k8s\x00")

type protobufMessage interface{ Unmarshal([]byte) error }

func isProtobuf(data []byte) bool { return bytes.HasPrefix(data, protobufMagic) }

// decode reads an answer in either format.
func decode(data []byte, into protobufMessage) error {
	if !isProtobuf(data) {
		return json.Unmarshal(data, into, lenient)
	}
	var envelope runtime.Unknown
	if err := envelope.Unmarshal(data[len(protobufMagic):]); err != nil {
		return err
	}
	return into.Unmarshal(envelope.Raw)
}

func decodeObject(data []byte) (*Object, error) {
	var partial metav1.PartialObjectMetadata
	if err := decode(data, &partial); err != nil {
		return nil, fmt.Errorf("decode the API server's answer: %w", err)
	}
	if isProtobuf(data) {
		return metadataOnly(partial.ObjectMeta), nil
	}
	return &Object{TypeMeta: partial.TypeMeta, ObjectMeta: partial.ObjectMeta, JSON: data}, nil
}

// metadataOnly spells the managed fields as JSON answers do, so that their
// fingerprint doesn't depend on the format that they came in.
func metadataOnly(meta metav1.ObjectMeta) *Object {
	for _, entry := range meta.ManagedFields {
		if entry.FieldsV1 != nil && bytes.ContainsAny(entry.FieldsV1.GetRawBytes(), "<>&\u2028\u2029") {
			var escaped bytes.Buffer
			jsonv1.HTMLEscape(&escaped, entry.FieldsV1.GetRawBytes())
			entry.FieldsV1.SetRawBytes(escaped.Bytes())
		}
	}
	return &Object{ObjectMeta: meta}
}

// decodeList calls visit for each item of one page.
func decodeList(data []byte, visit func(*Object) error) (metav1.ListMeta, error) {
	if isProtobuf(data) {
		var page metav1.PartialObjectMetadataList
		if err := decode(data, &page); err != nil {
			return metav1.ListMeta{}, fmt.Errorf("decode the API server's list: %w", err)
		}
		for _, item := range page.Items {
			if err := visit(metadataOnly(item.ObjectMeta)); err != nil {
				return metav1.ListMeta{}, err
			}
		}
		return page.ListMeta, nil
	}
	var page struct {
		Metadata metav1.ListMeta  `json:"metadata"`
		Items    []jsontext.Value `json:"items"`
	}
	if err := json.Unmarshal(data, &page, lenient); err != nil {
		return metav1.ListMeta{}, fmt.Errorf("decode the API server's list: %w", err)
	}
	for _, item := range page.Items {
		o, err := decodeObject(item)
		if err == nil {
			err = visit(o)
		}
		if err != nil {
			return metav1.ListMeta{}, err
		}
	}
	return page.Metadata, nil
}

// eventsOf returns a function that reads the next event of a watch, and leaves
// its object encoded.
func eventsOf(contentType string, body io.ReadCloser) func(*metav1.WatchEvent) error {
	if !strings.HasPrefix(contentType, runtime.ContentTypeProtobuf) {
		decoder := jsontext.NewDecoder(body, lenient)
		return func(event *metav1.WatchEvent) error { return json.UnmarshalDecode(decoder, event) }
	}
	decoder := streaming.NewDecoder(protobuf.LengthDelimitedFramer.NewFrameReader(body), eventDecoder{})
	return func(event *metav1.WatchEvent) error {
		_, _, err := decoder.Decode(nil, event)
		return err
	}
}

// eventDecoder reads a frame of a watch, which has no envelope.
type eventDecoder struct{}

func (eventDecoder) Decode(data []byte, _ *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	return into, nil, into.(protobufMessage).Unmarshal(data)
}
