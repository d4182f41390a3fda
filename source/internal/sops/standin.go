package sops

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/snapshot"
)

// NoKeys gives the Keys with which Decrypt puts a stand-in in the place of each encrypted value.
func NoKeys() *Keys { return &Keys{Stamp: "stand-ins", standIns: true} }

// choices has the values that kustomize takes for its annotations. A ciphertext
// is as long as its value, which is enough to tell these apart.
var choices = map[string][]string{
	"kustomize.config.k8s.io/behavior":   {"merge", "create", "replace"},
	"kustomize.config.k8s.io/needs-hash": {"true", "false"},
}

// replacer puts stand-ins into the documents of one file.
type replacer struct {
	secrets *Secrets
	// mustEncrypt reports whether SOPS encrypts the value that the keys lead to.
	mustEncrypt func(keys []string) bool
	fault       *snapshot.Fault
}

// withStandIns is Decrypt with no key. It finds the damage that shows without one, which leaves out the MAC.
func withStandIns(name string, roots []*document.Value, metadata *document.Value, secrets *Secrets) ([]*document.Value, *snapshot.Fault) {
	if _, fault := recipientsOf(metadata); fault != nil {
		return nil, fault
	}
	r := replacer{secrets: secrets, mustEncrypt: encryptionRule(metadata)}
	plain := make([]*document.Value, len(roots))
	var covered []byte
	for i, root := range roots {
		body, label := *root, name+": "
		if root.Kind == document.Map {
			body = root.Without("sops")
		}
		if len(roots) > 1 {
			label = fmt.Sprintf("%s (document %d): ", name, i+1)
		}
		covered = appendCovered(covered, body, "", coversOnlyEncrypted(metadata))
		value := r.value(body, nil, label, "")
		plain[i] = new(value.Merged())
	}
	if r.fault != nil {
		return nil, r.fault
	}
	secrets.MACs = append(secrets.MACs, snapshot.MAC{File: name, Ciphertext: metadata.Get("mac").Str(), Values: sha256.Sum256(covered)})
	return plain, nil
}

// appendCovered adds what the MAC covers of v. An encrypted value has its path with it, as it decrypts only there.
func appendCovered(covered []byte, v document.Value, path string, onlyEncrypted bool) []byte {
	switch encrypted := envelope.MatchString(v.Str()); {
	case v.Kind == document.Map:
		for _, child := range v.Children {
			covered = appendCovered(covered, child.Value, path+child.Key+":", onlyEncrypted)
		}
	case v.Kind == document.List:
		for _, child := range v.Children {
			covered = appendCovered(covered, child.Value, path, onlyEncrypted)
		}
	case encrypted && !strings.HasSuffix(v.Text, ",type:comment]"):
		covered = append(covered, path+v.Text...)
	case !encrypted && !onlyEncrypted:
		covered = append(covered, macForm(v)...)
	}
	return covered
}

// encryptionRule reads which values a file has encrypted. It claims none where comments have a say in that.
func encryptionRule(metadata *document.Value) func(keys []string) bool {
	matcher := func(field string, pattern func(string) string) func([]string) bool {
		setting := metadata.Get(field).Str()
		rule, err := regexp.Compile(pattern(setting))
		if setting == "" || err != nil {
			return nil
		}
		return func(keys []string) bool { return slices.ContainsFunc(keys, rule.MatchString) }
	}
	whole := func(pattern string) string { return pattern }
	suffix := func(text string) string { return regexp.QuoteMeta(text) + "$" }
	for _, encrypts := range []func([]string) bool{matcher("encrypted_regex", whole), matcher("encrypted_suffix", suffix)} {
		if encrypts != nil {
			return encrypts
		}
	}
	for _, spares := range []func([]string) bool{matcher("unencrypted_regex", whole), matcher("unencrypted_suffix", suffix)} {
		if spares != nil {
			return func(keys []string) bool { return !spares(keys) }
		}
	}
	return func([]string) bool { return false }
}

// value replaces what is encrypted in v. The keys lead to v, label names it, and kind is that of the object around it.
func (r *replacer) value(v document.Value, keys []string, label, kind string) document.Value {
	if v.Kind != document.Map && v.Kind != document.List {
		return r.scalar(v, keys, strings.TrimSuffix(label, "."), kind)
	}
	var identity map[string]string
	if len(keys) == 0 || slices.Equal(keys, []string{"items"}) {
		identity = identityOf(&v)
		kind = cmp.Or(identity["kind"], v.Get("kind").Str())
	}
	children := make([]document.Child, 0, len(v.Children))
	for i, child := range v.Children {
		switch {
		case strings.HasPrefix(child.Str(), marker) && strings.HasSuffix(child.Text, ",type:comment]"):
			continue
		case v.Kind == document.List:
			child.Value = r.value(child.Value, keys, fmt.Sprintf("%s[%d].", strings.TrimSuffix(label, "."), i), kind)
		case identity[child.Key] != "":
			child.Text = identity[child.Key]
		default:
			child.Value = r.value(child.Value, append(slices.Clip(keys), child.Key), label+child.Key+".", kind)
		}
		children = append(children, child)
	}
	v.Children = children
	return v
}

// identityOf gives the stand-ins for an object's apiVersion and kind, if its kind is encrypted.
func identityOf(object *document.Value) map[string]string {
	version, kind := object.Get("apiVersion").Str(), object.Get("kind").Str()
	switch {
	case version == "" || !envelope.MatchString(kind):
		return nil
	case (version == "v1" || plainLength(version) == len("v1")) && plainLength(kind) == len("Secret"):
		return map[string]string{"apiVersion": "v1", "kind": "Secret"}
	case (version == "v1" || plainLength(version) == len("v1")) && plainLength(kind) == len("ConfigMap") && object.Get("data") != nil:
		return map[string]string{"apiVersion": "v1", "kind": "ConfigMap"}
	}
	return map[string]string{"apiVersion": "encrypted.keelson.io/v1", "kind": snapshot.EncryptedKind}
}

// plainLength is the length of an encrypted value, and -1 for a text that is no sound one.
func plainLength(sealed string) int {
	parts, _, ok := partsOf(sealed)
	if !ok {
		return -1
	}
	return len(parts[0])
}

func (r *replacer) scalar(v document.Value, keys []string, label, kind string) document.Value {
	parts, sealedType, ok := partsOf(v.Str())
	if !ok {
		r.checkClear(v, keys)
		return v
	}
	text := snapshot.StandIn(v.Text)
	r.secrets.noteEncrypted(label, text)
	section, key := "", ""
	if len(keys) > 1 {
		section, key = keys[len(keys)-2], keys[len(keys)-1]
	}
	v.Literal, v.Text = false, text
	switch choice := slices.IndexFunc(choices[key], func(choice string) bool { return len(choice) == len(parts[0]) }); {
	case sealedType == "int" || sealedType == "float":
		v.Kind, v.Text = document.Number, "1"
	case sealedType == "bool":
		v.Kind, v.Text = document.Bool, "false"
	case choice >= 0:
		v.Text = choices[key][choice]
	case section == "binaryData" || section == "data" && kind == "Secret":
		v.Text = base64.StdEncoding.EncodeToString([]byte(text))
	}
	r.secrets.add(v, strings.Join(keys, ":")+":")
	return v
}

// checkClear finds the values with which the file would not decrypt.
func (r *replacer) checkClear(v document.Value, keys []string) {
	switch {
	case r.fault != nil || v.Text == "" || !r.mustEncrypt(keys):
	case strings.HasPrefix(v.Str(), marker):
		r.fault = new(v.Fault(editHint, "this encrypted value is damaged"))
	default:
		r.fault = new(v.Fault(editHint, "this value is in the clear where SOPS encrypts, so it was added after the file was encrypted"))
	}
}
