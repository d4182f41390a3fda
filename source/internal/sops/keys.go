package sops

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"filippo.io/age/armor"
	"github.com/ProtonMail/go-crypto/openpgp"
	pgparmor "github.com/ProtonMail/go-crypto/openpgp/armor"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/internal/fserror"
	"keelson.io/keelson/source/snapshot"
)

// Keys are the private keys of a key file, or the reason there are none.
type Keys struct {
	// Stamp changes when the keys do.
	Stamp string

	identities []age.Identity
	pgp        openpgp.EntityList
	// skipped says which parts of the file are of no use, and why.
	skipped []string
	problem string
	// standIns marks the result of NoKeys.
	standIns bool
}

// keyPart is an armored block, or else a line that is no comment.
var keyPart = regexp.MustCompile(`(?m)^-----BEGIN (?s:.*?)^-----END .*|^[ \t]*[^#\s].*`)

// LoadKeys reads any mix of age identities, SSH private keys and armored OpenPGP private keys.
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
		return failed(fmt.Sprintf("the key file %s can't be read: %v", path, fserror.WithoutPath(err)))
	}
	keys, text := &Keys{Stamp: fmt.Sprintf("%x", sha256.Sum256(data))}, string(data)
	for _, at := range keyPart.FindAllStringIndex(text, -1) {
		if why := keys.add(strings.TrimSpace(text[at[0]:at[1]])); why != "" && len(keys.skipped) < 3 {
			keys.skipped = append(keys.skipped, fmt.Sprintf("line %d %s", 1+strings.Count(text[:at[0]], "\n"), why))
		}
	}
	if len(keys.identities)+len(keys.pgp) == 0 {
		keys.problem = "the key file " + path + " has no usable key" + keys.aside()
	}
	return keys
}

// add takes one key, or says why not. The parsers' errors may quote the key, so none is passed on.
func (k *Keys) add(part string) (why string) {
	switch {
	case strings.HasPrefix(part, "AGE-PLUGIN-"):
		return "needs an age plugin, and none is run"
	case strings.HasPrefix(part, "-----BEGIN PGP"):
		entities, err := openpgp.ReadArmoredKeyRing(strings.NewReader(part))
		unlocked := func(key openpgp.Key) bool { return !key.PrivateKey.Encrypted }
		if err != nil || !slices.ContainsFunc(entities.DecryptionKeys(), unlocked) {
			return "is not an OpenPGP private key that decrypts with no passphrase"
		}
		k.pgp = append(k.pgp, entities...)
	case strings.HasPrefix(part, "-----BEGIN "):
		identity, err := agessh.ParseIdentity([]byte(part))
		if err != nil {
			return "is not an Ed25519 or RSA private key with no passphrase"
		}
		k.identities = append(k.identities, identity)
	default:
		identities, err := age.ParseIdentities(strings.NewReader(part))
		if err != nil {
			return "is not an AGE-SECRET-KEY"
		}
		k.identities = append(k.identities, identities...)
	}
	return ""
}

func (k *Keys) aside() string {
	if len(k.skipped) == 0 {
		return ""
	}
	return " (" + strings.Join(k.skipped, "; ") + ")"
}

// recipientsOf gives those for whom a file's key is encrypted, or says why no key file could open it.
func recipientsOf(metadata *document.Value) ([]document.Child, *snapshot.Fault) {
	group, groups := metadata, metadata.Get("key_groups").All()
	if len(groups) == 1 {
		group = &groups[0].Value
	}
	recipients := slices.Clone(group.Get("age").All())
	for _, recipient := range group.Get("pgp").All() {
		if recipient.Get("fp") != nil {
			recipients = append(recipients, recipient)
		}
	}
	switch {
	case len(groups) > 1:
		return nil, new(metadata.Fault("encrypt it to a single group of recipients",
			"the file's key is split between SOPS key groups, which are not supported"))
	case len(recipients) == 0:
		return nil, new(metadata.Fault("add one with sops rotate --add-age",
			"the file is encrypted with SOPS, but not to an age recipient or an OpenPGP key"))
	}
	return recipients, nil
}

// dataKey opens the file's own key with whichever private key fits.
func (k *Keys) dataKey(metadata *document.Value) ([]byte, *snapshot.Fault) {
	recipients, fault := recipientsOf(metadata)
	if fault != nil {
		return nil, fault
	}
	if k.problem != "" {
		return nil, new(metadata.Fault("give the age private key with --age-key-file, which takes SSH and OpenPGP keys too",
			"the file is encrypted with SOPS, and %s", k.problem))
	}
	var names []string
	for _, recipient := range recipients {
		names = append(names, fmt.Sprintf("%.80s", cmp.Or(recipient.Get("recipient").Str(), recipient.Get("fp").Str())))
		plain, err := k.open(&recipient.Value)
		if err != nil {
			continue
		}
		if key, err := io.ReadAll(io.LimitReader(plain, keySize+1)); err == nil && len(key) == keySize {
			return key, nil
		}
	}
	return nil, new(metadata.Fault("add this cluster's recipient to .sops.yaml and run sops updatekeys",
		"no key in --age-key-file%s opens the file, which is encrypted to %.400s", k.aside(), strings.Join(names, ", ")))
}

func (k *Keys) open(recipient *document.Value) (io.Reader, error) {
	sealed := strings.NewReader(recipient.Get("enc").Str())
	if recipient.Get("fp") == nil {
		return age.Decrypt(armor.NewReader(sealed), k.identities...)
	}
	block, err := pgparmor.Decode(sealed)
	if err != nil {
		return nil, err
	}
	message, err := openpgp.ReadMessage(block.Body, k.pgp, nil, nil)
	if err != nil {
		return nil, err
	}
	return message.UnverifiedBody, nil
}
