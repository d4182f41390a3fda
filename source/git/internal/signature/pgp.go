package signature

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// pgpKeys are all the OpenPGP blocks of a file. One key may be there in several exports.
type pgpKeys struct {
	exports openpgp.EntityList
	// revoked holds the IDs of the keys and subkeys that any block revokes.
	revoked []uint64
}

// add takes an exported key, or a revocation certificate.
func (k *pgpKeys) add(block string) error {
	if revocation := readSignature(block); revocation != nil && revocation.SigType == packet.SigTypeKeyRevocation {
		k.revoked = append(k.revoked, *revocation.IssuerKeyId)
		return nil
	}
	exports, err := openpgp.ReadArmoredKeyRing(strings.NewReader(block))
	if err != nil || len(exports) == 0 {
		return errors.New("the OpenPGP key is damaged or of an unknown kind; export it again with gpg --armor --export")
	}
	for _, export := range exports {
		if len(export.Revocations) > 0 {
			k.revoked = append(k.revoked, export.PrimaryKey.KeyId)
		}
		for _, subkey := range export.Subkeys {
			if len(subkey.Revocations) > 0 {
				k.revoked = append(k.revoked, subkey.PublicKey.KeyId)
			}
		}
	}
	k.exports = append(k.exports, exports...)
	return nil
}

// readSignature gives nil unless the text starts with a signature that names its key.
func readSignature(armored string) *packet.Signature {
	block, err := armor.Decode(strings.NewReader(armored))
	if err != nil {
		return nil
	}
	first, err := packet.Read(block.Body)
	if signature, ok := first.(*packet.Signature); err == nil && ok && signature.IssuerKeyId != nil {
		return signature
	}
	return nil
}

func (k *pgpKeys) check(commit *object.Commit) error {
	signature := readSignature(commit.PGPSignature)
	if signature == nil {
		return errors.New("its signature is damaged, or neither OpenPGP nor SSH")
	}
	id := *signature.IssuerKeyId
	keys := k.exports.KeysById(id)
	isRevoked := func(key openpgp.Key) bool { return slices.Contains(k.revoked, key.Entity.PrimaryKey.KeyId) }
	if slices.Contains(k.revoked, id) || slices.ContainsFunc(keys, isRevoked) {
		return fmt.Errorf("it is signed by the OpenPGP key %016X, which is revoked", id)
	}
	payload := &plumbing.MemoryObject{}
	if err := commit.EncodeWithoutSignature(payload); err != nil {
		return err
	}
	// As git does, this accepts a signer whose clock is ahead.
	at := slices.MaxFunc([]time.Time{time.Now(), signature.CreationTime}, time.Time.Compare)
	config := &packet.Config{Time: func() time.Time { return at }}
	why := fmt.Errorf("it has no valid signature, as the OpenPGP key %016X is not listed", id)
	for _, key := range keys {
		content, err := payload.Reader()
		if err != nil {
			return err
		}
		_, err = openpgp.CheckArmoredDetachedSignature(openpgp.EntityList{key.Entity}, content, strings.NewReader(commit.PGPSignature), config)
		switch {
		case err == nil:
			return nil
		case errors.Is(err, pgperrors.ErrKeyExpired):
			why = fmt.Errorf("it is signed by the OpenPGP key %016X, which has expired unless a newer export extends it", id)
		default:
			why = fmt.Errorf("its OpenPGP signature is not valid (%w)", err)
		}
	}
	return why
}
