package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	layout "oras.land/oras-go/v2/content/oci"
	"oras.land/oras-go/v2/registry/remote"

	"keelson.io/keelson/deploy/throwaway"
	"keelson.io/keelson/deploy/toolbox"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sample() Options {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	return Options{Version: "v1.2.3", Binaries: map[string][]byte{"amd64": []byte("for amd64"), "arm": []byte("for arm")},
		Roots: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})}
}

func startRegistry(t *testing.T) string {
	binary, err := toolbox.Path(t.Context(), toolbox.Registry)
	must(t, err)
	port, err := throwaway.FreePort()
	must(t, err)
	address := fmt.Sprint("127.0.0.1:", port)
	cmd := exec.Command(binary, "serve", "config.yml")
	cmd.Dir, cmd.Env = t.TempDir(), []string{"OTEL_TRACES_EXPORTER=none"}
	must(t, os.WriteFile(filepath.Join(cmd.Dir, "config.yml"),
		fmt.Appendf(nil, "version: 0.1\nstorage: {filesystem: {rootdirectory: %q}}\nhttp: {addr: %q}\n", cmd.Dir, address), 0o644))
	must(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			must(t, conn.Close())
			return address
		}
	}
	t.Fatal("the registry doesn't listen")
	return ""
}

// wantImage reads an image back as a runtime would, every digest checked.
func wantImage(t *testing.T, from oras.ReadOnlyTarget, platform oci.Platform, want Options) {
	t.Helper()
	fetch := func(d oci.Descriptor, into any) []byte {
		data, err := content.FetchAll(t.Context(), from, d)
		must(t, err)
		if into != nil {
			must(t, json.Unmarshal(data, into))
		}
		return data
	}
	found, err := oras.Resolve(t.Context(), from, want.Version, oras.ResolveOptions{TargetPlatform: &platform})
	must(t, err)
	var manifest oci.Manifest
	var config oci.Image
	fetch(found, &manifest)
	fetch(manifest.Config, &config)
	if c := config.Config; c.User != "65532:65532" || fmt.Sprint(c.Entrypoint) != "[/keelson]" ||
		c.Labels[oci.AnnotationVersion] != want.Version {
		t.Errorf("config is %+v", c)
	}
	unzip, err := gzip.NewReader(bytes.NewReader(fetch(manifest.Layers[0], nil)))
	must(t, err)
	layer, err := io.ReadAll(unzip)
	must(t, err)
	if got := digest.FromBytes(layer); got != config.RootFS.DiffIDs[0] {
		t.Errorf("the layer unpacks to %s, and the config says %s", got, config.RootFS.DiffIDs)
	}
	files := map[string]string{}
	for archive := tar.NewReader(bytes.NewReader(layer)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		must(t, err)
		data, err := io.ReadAll(archive)
		must(t, err)
		files[header.Name] = fmt.Sprintf("%o %s", header.Mode, data)
	}
	if files["keelson"] != "755 "+string(want.Binaries[platform.Architecture]) ||
		files["etc/ssl/certs/ca-certificates.crt"] != "644 "+string(want.Roots) {
		t.Errorf("%s has the files %q", platform.Architecture, files)
	}
}

func TestRegistryAndArchiveGiveBackWhatWasPacked(t *testing.T) {
	options := sample()
	image, err := New(options)
	must(t, err)
	repository, err := remote.NewRepository(startRegistry(t) + "/keelson")
	must(t, err)
	repository.PlainHTTP = true
	must(t, image.Push(t.Context(), repository, options.Version))

	var archive bytes.Buffer
	must(t, image.WriteArchive(&archive, "example.com/keelson:v1.2.3"))
	file := filepath.Join(t.TempDir(), "image.tar")
	must(t, os.WriteFile(file, archive.Bytes(), 0o644))
	unpacked, err := layout.NewFromTar(t.Context(), file)
	must(t, err)

	for _, from := range []oras.ReadOnlyTarget{repository, unpacked} {
		wantImage(t, from, oci.Platform{OS: "linux", Architecture: "amd64"}, options)
		wantImage(t, from, oci.Platform{OS: "linux", Architecture: "arm", Variant: "v7"}, options)
	}
}

func TestSameInputsGiveSameBytes(t *testing.T) {
	archives := map[digest.Digest]bool{}
	for range 10 {
		image, err := New(sample())
		must(t, err)
		var archive bytes.Buffer
		must(t, image.WriteArchive(&archive, "example.com/keelson:v1"))
		archives[digest.FromBytes(archive.Bytes())] = true
		header, err := tar.NewReader(&archive).Next()
		must(t, err)
		if header.ModTime.Unix() != 0 {
			t.Fatalf("%s is dated %s", header.Name, header.ModTime)
		}
	}
	if len(archives) != 1 {
		t.Errorf("ten builds gave %d different archives", len(archives))
	}
}

func TestBadInputIsRefused(t *testing.T) {
	for _, row := range []struct {
		situation, name, want string
		spoil                 func(*Options)
	}{
		{"no binary", "example.com/k:v1", "no binary", func(o *Options) { o.Binaries = nil }},
		{"roots that are not PEM", "example.com/k:v1", "no PEM", func(o *Options) { o.Roots = []byte("<html>") }},
		{"a name with no tag", "example.com/k", "registry/name:tag", func(*Options) {}},
	} {
		options := sample()
		row.spoil(&options)
		image, err := New(options)
		if err == nil {
			err = image.WriteArchive(io.Discard, row.name)
		}
		if err == nil || !strings.Contains(err.Error(), row.want) {
			t.Errorf("%s: got %v, want %q", row.situation, err, row.want)
		}
	}
}
