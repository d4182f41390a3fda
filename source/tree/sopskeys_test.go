package tree

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

func (v vault) check(err error) {
	v.Helper()
	if err != nil {
		v.Fatal(err)
	}
}

// generated gives a file as a generator reads it.
func (v vault) generated(name, text string) string {
	v.Helper()
	f := v.fixture(v.T, files{name: text, "kustomization.yaml": "secretGenerator: [{name: g, files: [f=" + name + "]}]"})
	s := f.build()
	if len(s.Files[0].Objects) != 1 {
		v.Fatalf("%s: %s", name, faultsOf(s))
	}
	data, err := base64.StdEncoding.DecodeString(textAt(v.T, s.Files[0].Objects[0], "data", "f"))
	v.check(err)
	return string(data)
}

func TestWhatSopsOpensIsOpened(t *testing.T) {
	v := newVault(t)
	const lookalike = "ENC[AES256_GCM,data:AAAA,iv:AAAA,tag:AAAA,type:str]"
	for _, c := range []struct{ name, savedAs, plainName, text, want string }{
		{"JSON under another name", "config.json.encrypted", "a.json", `{"auths":{"a":"hunter2"}}`, ""},
		{"a CRLF dotenv with a clear key", "a.env", "a.env", "A=hunter2\r\nB_unencrypted=x\r\n", ""},
		{"a clear value that looks encrypted", "a.txt", "a.yaml", "a: hunter2\nb_unencrypted: " + lookalike + "\n", ""},
		{"a merge key", "a.txt", "a.yaml", "a: &a {p: hunter2, q: low}\nb: {<<: *a, q: high}\n",
			"a:\n    p: hunter2\n    q: low\nb:\n    p: hunter2\n    q: high\n"},
	} {
		if c.want == "" {
			c.want = c.text
		}
		if got := v.generated(c.savedAs, v.encrypt(c.plainName, c.text)); got != c.want {
			t.Errorf("%s: got %q", c.name, got)
		}
	}
}

// pgpKey gives a new key's armored private half, its fingerprint, and a GnuPG home that has its public half.
func (v vault) pgpKey() (private, fingerprint, home string) {
	entity, err := openpgp.NewEntity("test", "", "test@localhost", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	v.check(err)
	var public, armored bytes.Buffer
	writer, err := armor.Encode(&armored, openpgp.PrivateKeyType, nil)
	v.check(err)
	v.check(entity.SerializePrivate(writer, nil))
	v.check(writer.Close())
	v.check(entity.Serialize(&public))
	home = v.TempDir()
	v.check(os.WriteFile(filepath.Join(home, "pubring.gpg"), public.Bytes(), 0o600))
	return armored.String() + "\n", fmt.Sprintf("%X", entity.PrimaryKey.Fingerprint), home
}

func TestSSHAndOpenPGPKeys(t *testing.T) {
	v := newVault(t)
	read := func(name string) string {
		data, err := os.ReadFile(name)
		v.check(err)
		return string(data)
	}
	sshKey := filepath.Join(t.TempDir(), "id")
	v.check(exec.CommandContext(t.Context(), "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", sshKey).Run())
	pgpKey, fingerprint, home := v.pgpKey()
	const plugin, yaml, dotenv = "AGE-PLUGIN-YUBIKEY-1QQQQ\n", "a: hunter2\n", "A=hunter2\n"
	v.check(os.WriteFile(v.keyFile, []byte(plugin+read(sshKey)+pgpKey+read(v.keyFile)), 0o600))
	v.env = []string{"GNUPGHOME=" + home}
	toPGP := []string{"--age", "", "--pgp", fingerprint}
	for name, c := range map[string]struct{ encrypted, want string }{
		"age":            {v.encrypt("a.yaml", yaml), yaml},
		"SSH":            {v.encrypt("a.yaml", yaml, "--age", strings.TrimSpace(read(sshKey+".pub"))), yaml},
		"OpenPGP":        {v.encrypt("a.yaml", yaml, toPGP...), yaml},
		"OpenPGP dotenv": {v.encrypt("a.env", dotenv, toPGP...), dotenv},
	} {
		if got := v.generated("a.txt", c.encrypted); got != c.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
	v.check(os.WriteFile(v.keyFile, []byte(plugin+read(sshKey)), 0o600))
	got := faultsOf(v.fixture(t, files{"a.yaml": v.encrypt("a.yaml", secret, toPGP...)}).build())
	if !strings.Contains(got, "line 1 needs an age plugin") || !strings.Contains(got, fingerprint) {
		t.Errorf("got %q", got)
	}
}
