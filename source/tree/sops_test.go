package tree

import (
	"bytes"
	"encoding/base64"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"

	"keelson.io/keelson/deploy/toolbox"
)

const (
	secret    = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: s\nstringData:\n  password: hunter2\n  user: admin\n"
	helmChart = "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata:\n  name: web\n" +
		"spec:\n  chart: web\n  valuesContent: |\n    db:\n      password: hunter2\n"
	everyType = `apiVersion: x.io/v1
kind: Thing
metadata:
  name: t
# a comment
spec:
  list:
    # a comment in a list
    - a
    - {b: [1, -2]}
  numbers: [0, 1.5, 0.0000001, 9007199254740993]
  flags: [true, false, "yes", "true"]
  time: 2024-01-02T03:04:05Z
  empty: ""
  nothing: null
  none: {}
  text: "é\n  two: lines\n"
  plain_unencrypted: 7
`
)

// vault encrypts with the real sops, to a key made for one test.
type vault struct {
	*testing.T
	keyFile, recipient string
	env                []string
}

func newVault(t *testing.T) vault {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	v := vault{T: t, keyFile: filepath.Join(t.TempDir(), "key.txt"), recipient: identity.Recipient().String()}
	if err := os.WriteFile(v.keyFile, []byte("# made for a test\r\n"+identity.String()+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return v
}

func (v vault) encrypt(name, text string, flags ...string) string {
	v.Helper()
	sops, err := toolbox.Path(v.Context(), toolbox.Sops)
	if err != nil {
		v.Fatal(err)
	}
	command := exec.CommandContext(v.Context(), sops, slices.Concat([]string{"--encrypt", "--age", v.recipient}, flags, []string{name})...)
	var stderr bytes.Buffer
	command.Dir, command.Env, command.Stderr = v.TempDir(), append([]string{"SOPS_DISABLE_VERSION_CHECK=1"}, v.env...), &stderr
	if err := os.WriteFile(filepath.Join(command.Dir, name), []byte(text), 0o600); err != nil {
		v.Fatal(err)
	}
	out, err := command.Output()
	if err != nil || bytes.Contains(out, []byte("hunter2")) {
		v.Fatalf("sops: %v: %s%s", err, &stderr, out)
	}
	return string(out)
}

func (v vault) fixture(t *testing.T, all files) *fixture {
	return newFixture(t, Options{AgeKeyFile: v.keyFile}, all)
}

func TestAnEncryptedFileEqualsItsPlainText(t *testing.T) {
	v, other := newVault(t), newVault(t)
	for _, c := range []struct {
		name, file, text string
		flags            []string
	}{
		{"every type, all encrypted", "a.yaml", everyType, nil},
		{"every type, in the clear beside a Secret", "a.yaml", everyType + "---\n" + secret, []string{"--encrypted-regex", "^stringData$"}},
		{"MAC over encrypted values only", "a.yaml", secret, []string{"--encrypted-regex", "^stringData$", "--mac-only-encrypted"}},
		{"second of two recipients", "a.yaml", secret, []string{"--age", other.recipient + "," + v.recipient}},
		{"a merge key", "a.yaml", secret + "  <<: {token: merged}\n", nil},
		{"JSON", "a.json", `{"kind":"Thing","apiVersion":"x.io/v1","metadata":{"name":"t"},"spec":[1,2.5,true,null,"hunter2"]}`, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			encrypted := v.encrypt(c.file, c.text, c.flags...)
			want := v.fixture(t, files{c.file: c.text}).build().Files[0]
			for _, saved := range []string{encrypted, "\ufeff" + strings.ReplaceAll(encrypted, "\n", "\r\n")} {
				got := v.fixture(t, files{c.file: saved}).build().Files[0]
				if len(got.Objects) != len(want.Objects) || len(got.Objects) == 0 {
					t.Fatalf("got %d objects: %v", len(got.Objects), got.Faults)
				}
				for i := range got.Objects {
					if !bytes.Equal(got.Objects[i].JSON, want.Objects[i].JSON) {
						t.Errorf("got  %s\nwant %s", got.Objects[i].JSON, want.Objects[i].JSON)
					}
				}
			}
		})
	}
}

func TestAFileThatDoesNotDecryptIsBroken(t *testing.T) {
	v := newVault(t)
	good := v.encrypt("a.yaml", secret, "--encrypted-regex", "^stringData$")
	for _, c := range []struct{ name, text, keyFile, want string }{
		{"no key", good, "", "no key is set; give the age private key with --age-key-file"},
		{"missing key file", good, v.keyFile + ".gone", "can't be read"},
		{"another key", good, newVault(t).keyFile, "encrypted to " + v.recipient},
		{"a clear value edited", strings.Replace(good, "name: s", "name: t", 1), v.keyFile, "MAC does not match"},
		{"a value removed", regexp.MustCompile(`.*user: .*\n`).ReplaceAllString(good, ""), v.keyFile, "MAC does not match"},
		{"a value moved", strings.Replace(good, "password:", "token:", 1), v.keyFile, "a.yaml:6:12: this value does not decrypt"},
		{"a document added", good + "---\n" + configMap("a"), v.keyFile, "MAC does not match"},
		{"cut before its metadata", good[:strings.Index(good, "sops:")], v.keyFile, "no sops section"},
		{"another kind of key", strings.Replace(good, "age:", "pgp:", 1), v.keyFile, "not to an age recipient"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := faultsOf(newFixture(t, Options{AgeKeyFile: c.keyFile}, files{"a.yaml": c.text}).expect("a.yaml=Broken"))
			if !strings.Contains(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestAKeyThatArrivesLaterIsUsed(t *testing.T) {
	v := newVault(t)
	f := newFixture(t, Options{AgeKeyFile: v.keyFile + ".new"},
		files{"a.yaml": v.encrypt("a.yaml", secret), "values.yaml": v.encrypt("a.yaml", "p: hunter2")})
	f.expect("a.yaml=Broken values.yaml=Skipped")
	if err := os.Rename(v.keyFile, v.keyFile+".new"); err != nil {
		t.Fatal(err)
	}
	got := f.expect("a.yaml=[s] values.yaml=Skipped").Files[0].Secrets
	if want := []string{"YWRtaW4=", "aHVudGVyMg==", "admin", "hunter2"}; !slices.Equal(got, want) {
		t.Errorf("secrets are %q", got)
	}
}

func TestDecryptedChartValuesAreNeverInTheChart(t *testing.T) {
	v := newVault(t)
	encrypted := v.encrypt("a.yaml", helmChart, "--encrypted-regex", "^valuesContent$")
	for name, all := range map[string]files{
		"a.yaml": {"a.yaml": encrypted},
		"k/kustomization.yaml": {"k/kustomization.yaml": "resources: [a.yaml]\npatches: [{path: p.yaml}]",
			"k/a.yaml": strings.Replace(helmChart, "hunter2", "x", 1), "k/p.yaml": encrypted},
	} {
		file := v.fixture(t, all).expect(name + "=[web-sops-values,web]").Files[0]
		values := base64.StdEncoding.EncodeToString([]byte("db:\n  password: hunter2\n"))
		if !bytes.Contains(file.Objects[0].JSON, []byte(values)) || bytes.Contains(file.Objects[1].JSON, []byte("hunter2")) ||
			!slices.Contains(file.Secrets, "hunter2") {
			t.Errorf("%s: got %s and %s, masking %q", name, file.Objects[0].JSON, file.Objects[1].JSON, file.Secrets)
		}
	}
}

func TestKustomizeSeesDecryptedFiles(t *testing.T) {
	v := newVault(t)
	plain := files{"s.yaml": secret, "a.env": "# c\nA=hunter2=\nB=\n", "tls.key": "hunter2\n", "values.yaml": "z: hunter2\na: \"on\"\n"}
	encrypted := files{}
	for name, text := range plain {
		encrypted[name] = v.encrypt(name, text)
	}
	plain["kustomization.yaml"] = "namespace: ns\nresources: [s.yaml]\n" +
		"secretGenerator:\n- {name: g, envs: [a.env], files: [tls.key, values.yaml]}"
	encrypted["kustomization.yaml"] = plain["kustomization.yaml"]
	want, got := v.fixture(t, plain).build().Files[0], v.fixture(t, encrypted).build().Files[0]
	if len(got.Objects) != 2 || !bytes.Equal(got.Objects[0].JSON, want.Objects[0].JSON) ||
		!bytes.Equal(got.Objects[1].JSON, want.Objects[1].JSON) {
		t.Errorf("got %+v", got)
	}
	if faults := faultsOf(newFixture(t, Options{}, encrypted).build()); strings.Count(faults, "no key is set") != 4 {
		t.Errorf("with no key: %s", faults)
	}
}
