package sops

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"filippo.io/age"
	"filippo.io/age/armor"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/snapshot"
)

// Keys are the age identities of a key file, or the reason there are none.
type Keys struct {
	// Stamp changes when the keys do.
	Stamp string

	identities []age.Identity
	problem    string
}

// LoadKeys reads a key file as age-keygen writes it.
func LoadKeys(path string) *Keys {
	failed := func(problem string) *Keys { return &Keys{Stamp: problem, problem: problem} }
	if path == "" {
		return failed("no key is set")
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return failed("the key file " + path + " is not a regular file")
	}
	data, err := document.ReadFile(path)
	if err != nil {
		return failed(fmt.Sprintf("the key file %s can't be read: %v", path, errors.Unwrap(err)))
	}
	identities, err := age.ParseIdentities(bytes.NewReader(data))
	if err != nil { // The parser's error may quote the key.
		return failed("the key file " + path + " is not a list of AGE-SECRET-KEY lines")
	}
	return &Keys{Stamp: fmt.Sprintf("%x", sha256.Sum256(data)), identities: identities}
}

// dataKey opens the file's own key with whichever identity fits.
func (k *Keys) dataKey(metadata *document.Value) ([]byte, *snapshot.Fault) {
	recipients, groups := metadata.Get("age").All(), metadata.Get("key_groups").All()
	if len(groups) == 1 {
		recipients = groups[0].Get("age").All()
	}
	switch {
	case len(groups) > 1:
		return nil, new(metadata.Fault("encrypt it to a single group of age recipients",
			"the file's key is split between SOPS key groups, which are not supported"))
	case len(recipients) == 0:
		return nil, new(metadata.Fault("add one with sops rotate --add-age", "the file is encrypted with SOPS, but not to an age recipient"))
	case k.problem != "":
		return nil, new(metadata.Fault("give the age private key with --age-key-file", "the file is encrypted with SOPS, and %s", k.problem))
	}
	var names []string
	for _, recipient := range recipients {
		names = append(names, fmt.Sprintf("%.62s", recipient.Get("recipient").Str()))
		plain, err := age.Decrypt(armor.NewReader(strings.NewReader(recipient.Get("enc").Str())), k.identities...)
		if err != nil {
			continue
		}
		if key, err := io.ReadAll(io.LimitReader(plain, keySize+1)); err == nil && len(key) == keySize {
			return key, nil
		}
	}
	return nil, new(metadata.Fault("add this cluster's recipient to .sops.yaml and run sops updatekeys",
		"no key in --age-key-file opens the file, which is encrypted to %.400s", strings.Join(names, ", ")))
}
