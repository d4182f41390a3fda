// Image packs static Keelson binaries as an OCI image, and can push it.
//
//	image -name registry/keelson:tag -out keelson-image.tar amd64=bin/keelson ...
package main

import (
	"bytes"
	"context"
	"debug/elf"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"keelson.io/keelson/deploy/image"
)

// rootFiles are where Debian, Fedora, SUSE and macOS keep their CA roots.
var rootFiles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run() error {
	name := flag.String("name", "", "the image's name, as registry/name:tag")
	version := flag.String("version", "dev", "Keelson's version, for the image's label")
	out := flag.String("out", "keelson-image.tar", "the archive to write")
	roots := flag.String("roots", "", "PEM file of the CA roots (default: this machine's)")
	push := flag.Bool("push", false, "also push it, with the logins in Docker's config.json")
	plainHTTP := flag.Bool("plain-http", false, "push without TLS")
	flag.Parse()

	options := image.Options{Version: *version, Binaries: map[string][]byte{}}
	var err error
	options.Roots, err = readRoots(*roots)
	if err != nil {
		return err
	}
	for _, arg := range flag.Args() {
		arch, path, ok := strings.Cut(arg, "=")
		if !ok {
			return fmt.Errorf("%q is not GOARCH=file", arg)
		}
		options.Binaries[arch], err = readStatic(path)
		if err != nil {
			return err
		}
	}
	packed, err := image.New(options)
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	if err := packed.WriteArchive(&archive, *name); err != nil {
		return err
	}
	if err := os.WriteFile(*out, archive.Bytes(), 0o644); err != nil {
		return err
	}
	if *push {
		if err := pushTo(packed, *name, *plainHTTP); err != nil {
			return fmt.Errorf("push %s: %w", *name, err)
		}
	}
	fmt.Printf("%s: %s@%s\n", *out, *name, packed.Index.Digest)
	return nil
}

func readRoots(given string) ([]byte, error) {
	if given != "" {
		return os.ReadFile(given)
	}
	for _, file := range rootFiles {
		if data, err := os.ReadFile(file); err == nil {
			return data, nil
		}
	}
	return nil, errors.New("this machine has no CA roots; install ca-certificates, or set IMAGE_ROOTS to a PEM file")
}

// readStatic refuses a program that would need the C library, which the image lacks.
func readStatic(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	program, err := elf.NewFile(bytes.NewReader(data))
	if err != nil || slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return nil, fmt.Errorf("%s is not a static Linux program; build it with CGO_ENABLED=0 GOOS=linux", path)
	}
	return data, nil
}

func pushTo(packed *image.Image, name string, plainHTTP bool) error {
	repository, err := remote.NewRepository(name)
	if err != nil {
		return err
	}
	logins, err := credentials.NewStoreFromDocker(credentials.StoreOptions{})
	if err != nil {
		return err
	}
	repository.PlainHTTP, repository.Client = plainHTTP, &auth.Client{Cache: auth.NewCache(), Credential: credentials.Credential(logins)}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Minute)
	defer cancel()
	return packed.Push(ctx, repository, repository.Reference.Reference)
}
