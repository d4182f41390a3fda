// Package signature checks that a commit was signed by a listed key.
package signature

import (
	"bytes"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"golang.org/x/crypto/ssh"
)

// Keys are the keys that may sign. A nil Keys accepts every commit.
type Keys struct {
	pgp pgpKeys
	ssh [][]byte
}

var (
	pgpBlock = regexp.MustCompile(`(?s)-----BEGIN PGP PUBLIC KEY BLOCK-----.*?-----END PGP PUBLIC KEY BLOCK-----`)
	sshKey   = regexp.MustCompile(`(?:^|\s)((?:ssh|ecdsa|sk)-\S+\s+AAAA\S+)`)
)

// Parse reads armored OpenPGP keys, and SSH keys as in a .pub file or in git's
// allowed signers file, in any mix.
func Parse(data []byte) (*Keys, error) {
	keys := &Keys{}
	for _, at := range pgpBlock.FindAllIndex(data, -1) {
		if err := keys.pgp.add(string(data[at[0]:at[1]])); err != nil {
			return nil, fmt.Errorf("line %d: %w", 1+bytes.Count(data[:at[0]], []byte("\n")), err)
		}
	}
	rest := pgpBlock.ReplaceAllStringFunc(string(data), func(block string) string { return strings.Repeat("\n", strings.Count(block, "\n")) })
	for i, line := range strings.Split(rest, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		at := sshKey.FindStringSubmatchIndex(line)
		if at == nil {
			return nil, fmt.Errorf("line %d is not an SSH or armored OpenPGP public key", i+1)
		}
		key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line[at[2]:at[3]]))
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		// To pass over a limit such as valid-before would trust a key too far.
		if before := strings.Fields(line[:at[2]]); len(before) > 2 || len(before) == 2 && before[1] != `namespaces="git"` {
			return nil, fmt.Errorf(`line %d: the only option supported is namespaces="git"; remove the others`, i+1)
		}
		keys.ssh = append(keys.ssh, key.Marshal())
	}
	if len(keys.pgp.exports)+len(keys.ssh) == 0 {
		return nil, errors.New("it lists no key")
	}
	return keys, nil
}

// Check says why a commit is not to be trusted.
func (k *Keys) Check(commit *object.Commit) error {
	switch {
	case k == nil:
		return nil
	case commit.PGPSignature == "":
		return errors.New("it is not signed")
	case strings.HasPrefix(commit.PGPSignature, "-----BEGIN SSH SIGNATURE-----"):
		return k.checkSSH(commit)
	}
	return k.pgp.check(commit)
}

// envelope is a signature as OpenSSH's PROTOCOL.sshsig lays it out.
type envelope struct {
	Magic     [6]byte
	Version   uint32
	Key       []byte
	Namespace string
	Reserved  []byte
	Hash      string
	Signature []byte
}

// signed is what the key signs.
type signed struct {
	Magic     [6]byte
	Namespace string
	Reserved  []byte
	Hash      string
	Digest    []byte
}

func (k *Keys) checkSSH(commit *object.Commit) error {
	invalid := errors.New("its SSH signature is not valid")
	var e envelope
	block, _ := pem.Decode([]byte(commit.PGPSignature))
	if block == nil || ssh.Unmarshal(block.Bytes, &e) != nil || string(e.Magic[:]) != "SSHSIG" || e.Version != 1 || e.Namespace != "git" {
		return invalid
	}
	var signature ssh.Signature
	key, err := ssh.ParsePublicKey(e.Key)
	if err != nil || ssh.Unmarshal(e.Signature, &signature) != nil || signature.Format == ssh.KeyAlgoRSA {
		return invalid
	}
	if !slices.ContainsFunc(k.ssh, func(listed []byte) bool { return bytes.Equal(listed, key.Marshal()) }) {
		return fmt.Errorf("it is signed by the SSH key %s, which is not listed", ssh.FingerprintSHA256(key))
	}
	hasher := sha512.New()
	if e.Hash == "sha256" {
		hasher = sha256.New()
	} else if e.Hash != "sha512" {
		return invalid
	}
	payload := &plumbing.MemoryObject{}
	if err := commit.EncodeWithoutSignature(payload); err != nil {
		return err
	}
	content, err := payload.Reader()
	if err != nil {
		return err
	}
	if _, err := io.Copy(hasher, content); err != nil {
		return err
	}
	if key.Verify(ssh.Marshal(signed{e.Magic, e.Namespace, e.Reserved, e.Hash, hasher.Sum(nil)}), &signature) != nil {
		return invalid
	}
	return nil
}
