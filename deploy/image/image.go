// Package image packs Keelson's binary as an OCI image, with no container
// runtime. The same inputs always give the same bytes.
package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	_ "crypto/sha256" // go-digest finds its hash by registration.
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry"
)

const user = "65532"

// Options say what goes into an image.
type Options struct {
	// Binaries has the program for each GOARCH; "arm" is taken for ARMv7.
	Binaries map[string][]byte
	// Roots are the certificate authorities to trust, as PEM.
	Roots   []byte
	Version string
}

// Image is an index with an image for each architecture.
type Image struct {
	// Index describes the whole.
	Index oci.Descriptor

	blobs map[digest.Digest][]byte
	// first is what docker load takes, as it knows no index.
	first oci.Manifest
}

// New packs an image in memory.
func New(o Options) (*Image, error) {
	if len(o.Binaries) == 0 {
		return nil, errors.New("there is no binary to pack")
	}
	if !x509.NewCertPool().AppendCertsFromPEM(o.Roots) {
		return nil, errors.New("the CA roots hold no PEM certificate")
	}
	image := &Image{blobs: map[digest.Digest][]byte{}}
	index := oci.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: oci.MediaTypeImageIndex}
	for i, arch := range slices.Sorted(maps.Keys(o.Binaries)) {
		platform := oci.Platform{OS: "linux", Architecture: arch}
		if arch == "arm" {
			platform.Variant = "v7"
		}
		layer, unpacked, err := image.addLayer(o.Binaries[arch], o.Roots)
		if err != nil {
			return nil, err
		}
		config := oci.Image{Platform: platform, RootFS: oci.RootFS{Type: "layers", DiffIDs: []digest.Digest{unpacked}},
			Config: oci.ImageConfig{User: user + ":" + user, Entrypoint: []string{"/keelson"}, WorkingDir: "/", Env: []string{"PATH=/"},
				Labels: map[string]string{oci.AnnotationTitle: "keelson", oci.AnnotationVersion: o.Version, oci.AnnotationLicenses: "Apache-2.0"}}}
		manifest := oci.Manifest{Versioned: index.Versioned, MediaType: oci.MediaTypeImageManifest,
			Config: image.add(oci.MediaTypeImageConfig, encode(config)), Layers: []oci.Descriptor{layer}}
		if i == 0 {
			image.first = manifest
		}
		entry := image.add(manifest.MediaType, encode(manifest))
		entry.Platform = &platform
		index.Manifests = append(index.Manifests, entry)
	}
	image.Index = image.add(index.MediaType, encode(index))
	return image, nil
}

func encode(document any) []byte {
	data, _ := json.Marshal(document) // All are plain data.
	return data
}

func (i *Image) add(mediaType string, data []byte) oci.Descriptor {
	d := oci.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	i.blobs[d.Digest] = data
	return d
}

// entry is a file, or a folder if its name ends in a slash.
type entry struct {
	name  string
	mode  int64
	owner int
	data  []byte
}

func writeTar(w io.Writer, entries []entry) error {
	archive := tar.NewWriter(w)
	for _, e := range entries {
		header := &tar.Header{
			Typeflag: tar.TypeReg,
			Name:     e.name,
			Mode:     e.mode,
			Uid:      e.owner,
			Gid:      e.owner,
			Size:     int64(len(e.data)),
			ModTime:  time.Unix(0, 0),
		}
		if strings.HasSuffix(e.name, "/") {
			header.Typeflag = tar.TypeDir
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(e.data); err != nil {
			return err
		}
	}
	return archive.Close()
}

func (i *Image) addLayer(binary, roots []byte) (layer oci.Descriptor, unpacked digest.Digest, err error) {
	var packed bytes.Buffer
	zip, sum := gzip.NewWriter(&packed), digest.Canonical.Digester()
	err = writeTar(io.MultiWriter(zip, sum.Hash()), []entry{
		{name: "etc/", mode: 0o755},
		{name: "etc/group", mode: 0o644, data: []byte("keelson:x:" + user + ":\n")},
		{name: "etc/passwd", mode: 0o644, data: []byte("keelson:x:" + user + ":" + user + "::/var/lib/keelson:/keelson\n")},
		{name: "etc/ssl/", mode: 0o755},
		{name: "etc/ssl/certs/", mode: 0o755},
		{name: "etc/ssl/certs/ca-certificates.crt", mode: 0o644, data: roots},
		{name: "keelson", mode: 0o755, data: binary},
		{name: "tmp/", mode: 0o1777},
		{name: "var/", mode: 0o755},
		{name: "var/lib/", mode: 0o755},
		{name: "var/lib/keelson/", mode: 0o700, owner: 65532},
	})
	if err = errors.Join(err, zip.Close()); err != nil {
		return layer, "", err
	}
	return i.add(oci.MediaTypeImageLayerGzip, packed.Bytes()), sum.Digest(), nil
}

func blobPath(d digest.Digest) string { return "blobs/sha256/" + d.Encoded() }

// WriteArchive writes a tarball that containerd, Podman and Docker import
// under name, which is a reference with a registry and a tag.
func (i *Image) WriteArchive(w io.Writer, name string) error {
	reference, err := registry.ParseReference(name)
	if err == nil {
		err = reference.ValidateReferenceAsTag()
	}
	if err != nil {
		return fmt.Errorf("%q can't name an image: %w; write it as registry/name:tag", name, err)
	}
	top := i.Index
	top.Annotations = map[string]string{"io.containerd.image.name": name, oci.AnnotationRefName: reference.Reference}
	type dockerImage struct {
		Config           string
		RepoTags, Layers []string
	}
	entries := []entry{
		{name: oci.ImageLayoutFile, mode: 0o644, data: encode(oci.ImageLayout{Version: oci.ImageLayoutVersion})},
		{name: oci.ImageIndexFile, mode: 0o644, data: encode(oci.Index{
			Versioned: specs.Versioned{SchemaVersion: 2},
			MediaType: oci.MediaTypeImageIndex,
			Manifests: []oci.Descriptor{top},
		})},
		{name: "manifest.json", mode: 0o644,
			data: encode([]dockerImage{{blobPath(i.first.Config.Digest), []string{name}, []string{blobPath(i.first.Layers[0].Digest)}}})},
		{name: "blobs/", mode: 0o755}, {name: "blobs/sha256/", mode: 0o755},
	}
	for _, d := range slices.Sorted(maps.Keys(i.blobs)) {
		entries = append(entries, entry{name: blobPath(d), mode: 0o644, data: i.blobs[d]})
	}
	return writeTar(w, entries)
}

// Push copies the image to a repository, and tags it there.
func (i *Image) Push(ctx context.Context, to oras.Target, tag string) error {
	if err := oras.CopyGraph(ctx, storage(i.blobs), to, i.Index, oras.DefaultCopyGraphOptions); err != nil {
		return err
	}
	return to.Tag(ctx, i.Index, tag)
}

// storage gives ORAS an image's blobs.
type storage map[digest.Digest][]byte

func (s storage) Fetch(_ context.Context, d oci.Descriptor) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(s[d.Digest])), nil
}

func (s storage) Exists(_ context.Context, d oci.Descriptor) (bool, error) {
	return s[d.Digest] != nil, nil
}
