package snapshot

import (
	"crypto/sha256"
	"fmt"
	"regexp"
)

// EncryptedKind stands in for an object's kind where that is encrypted too.
const EncryptedKind = "Encrypted"

// MAC is what shows of a SOPS file's MAC with no key. Of two with the same Ciphertext
// and different values, at most one is right.
type MAC struct {
	File, Ciphertext string
	// Values is a digest of the values that the MAC covers, as they are written.
	Values [sha256.Size]byte
}

var standIn = regexp.MustCompile(`encrypted[0-9a-f]{11}`)

// StandIn gives the text that takes the place of an encrypted string when no key is used. It changes
// with the ciphertext. As 20 lower-case letters and digits, it is valid as a name, a label and base64.
func StandIn(ciphertext string) string {
	return fmt.Sprintf("encrypted%x", sha256.Sum256([]byte(ciphertext)))[:20]
}

// HoldsStandIn reports whether a text has a result of StandIn in it.
func HoldsStandIn(text string) bool { return standIn.MatchString(text) }

// IsStandIn reports whether a text is a result of StandIn and no more.
func IsStandIn(text string) bool { return text != "" && standIn.FindString(text) == text }

// HidesObjects reports whether the file may state objects other than those that it lists.
func (f *File) HidesObjects() bool {
	for i := 0; len(f.Encrypted) > 0 && i < len(f.Objects); i++ {
		if f.Objects[i].Kind == EncryptedKind {
			return true
		}
	}
	return f.State == Broken || f.State == Writing || f.State == Building
}
