package tgz

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"strings"
	"testing"

	"keelson.io/keelson/source/chart/internal/charttest"
)

// claiming returns an archive that ends after the header of a file of that size.
func claiming(t *testing.T, size int64) string {
	var buffer bytes.Buffer
	zipped := gzip.NewWriter(&buffer)
	charttest.Must(t, tar.NewWriter(zipped).WriteHeader(&tar.Header{Name: "a/big", Size: size}))
	charttest.Must(t, zipped.Close())
	return buffer.String()
}

func TestInspect(t *testing.T) {
	archive := func(files charttest.Files) string { return string(charttest.Archive(t, "app", "1.0.0", files)) }
	sound := archive(nil)
	nested := sound
	for range maxNesting + 1 {
		nested = archive(charttest.Files{"charts/inner.tgz": nested})
	}
	for _, row := range []struct{ name, data, want string }{
		{"sound", sound, ""},
		{"padded with zeros", sound + strings.Repeat("\x00", 512), ""},
		{"a BOM in Chart.yaml", archive(charttest.Files{"Chart.yaml": "\ufeffname: app\r\nversion: 1.0.0\r\n"}), ""},
		{"a tarball that is no subchart", archive(charttest.Files{"files/charts/a.tgz": "x", "charts/_off.tgz": "x"}), ""},
		{"empty", "", "it is empty"},
		{"a web page", "\n<html>", "a web page"},
		{"an LFS pointer", "version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
		{"half copied", sound[:len(sound)/2], "damaged or incomplete"},
		{"without its checksum", sound[:len(sound)-4], "damaged or incomplete"},
		{"a name with a path in it", archive(charttest.Files{"Chart.yaml": "name: ../app\nversion: 1.0.0"}), "Chart.yaml is not valid"},
		{"no version", archive(charttest.Files{"Chart.yaml": "name: app"}), "version is required"},
		{"too large unpacked", claiming(t, MaxUnpackedBytes), "limit of 128 MiB"},
		{"too large with its subchart", archive(charttest.Files{"a": strings.Repeat("x", 1<<20),
			"charts/b/charts/c.tgz": claiming(t, MaxUnpackedBytes-1<<19)}), "limit of 128 MiB"},
		{"nested too deeply", nested, "limit of 16"},
	} {
		t.Run(row.name, func(t *testing.T) {
			metadata, err := Inspect([]byte(row.data))
			if row.want != "" {
				charttest.WantError(t, err, row.want)
			} else if err != nil || metadata.Name != "app" || metadata.Version != "1.0.0" {
				t.Errorf("got %v, %v", metadata, err)
			}
		})
	}
}
