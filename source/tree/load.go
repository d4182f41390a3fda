package tree

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"iter"
	"slices"
	"strconv"
	"unicode/utf8"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/internal/manifest"
	"keelson.io/keelson/source/internal/redact"
	"keelson.io/keelson/source/internal/sops"
	"keelson.io/keelson/source/snapshot"
)

// refresh reads a unit, and parses or builds it if its content has changed.
func (p *pass) refresh(ctx context.Context, u *unit) *outcome {
	r := reader{pass: p, contents: map[string]content{}, outcome: outcome{variables: p.view.Digest(), placeholders: map[string]bool{}}}
	if same := r.restamp(u.last); same != nil {
		return same
	}
	switch {
	case !utf8.ValidString(u.path):
		_, _ = r.open(u.path) // Only for its text, which keeps what it mentions from being pruned.
		return r.conclude(u.path, broken(listedPath(u.path), snapshot.Fault{Cause: "its name is not valid UTF-8", Hint: "rename it"}))
	case u.kustomization:
		return r.startBuild(ctx, u.path)
	}
	return r.conclude(u.path, r.parse(u.path))
}

// conclude makes the outcome of a unit that has been read.
func (r *reader) conclude(name string, result manifest.Result) *outcome {
	made := r.outcome
	made.substituted = result.Substituted || result.State != snapshot.Parsed && r.view.Digest() != ""
	made.file = snapshot.File{Path: name, State: snapshot.Writing}
	if !r.writing {
		made.file = snapshot.File{
			Path: name, Checksum: checksum(made.inputs, result),
			State: result.State, Objects: result.Objects, Faults: result.Faults,
			Secrets: r.secrets.List(), Encrypted: r.secrets.Encrypted, MACs: r.secrets.MACs,
		}
	}
	if made.file.State == snapshot.Broken {
		for _, in := range made.inputs {
			if text, fault := document.Decode(r.contents[in.path].data); fault == nil {
				made.file.Text = append(append(made.file.Text, text...), '\n')
			}
		}
	}
	return &made
}

// listedPath escapes a path that is not UTF-8, which no record or annotation could hold.
func listedPath(path string) string {
	if utf8.ValidString(path) {
		return path
	}
	quoted := strconv.Quote(path)
	return quoted[1 : len(quoted)-1]
}

func broken(name string, err error) manifest.Result {
	return manifest.Result{State: snapshot.Broken, Faults: []snapshot.Fault{asFault(name, err)}}
}

func (r *reader) objects(name string, text []byte, documents iter.Seq[document.Document]) manifest.Result {
	result := manifest.Parse(name, text, documents, r.manifestOptions(name))
	result.Faults = r.masked(result.Faults)
	return result
}

func (r *reader) parse(name string) manifest.Result {
	data, err := r.open(name)
	if err != nil {
		return broken(name, err)
	}
	text, fault := document.Decode(data)
	if fault != nil {
		return broken(name, *fault)
	}
	documents := manifest.Documents(name, text)
	if sops.Suspect(text) {
		all := slices.Collect(documents)
		if fault := r.decrypt(name, text, all); fault != nil {
			return broken(name, *fault)
		}
		documents = slices.Values(all)
	}
	return r.objects(name, text, documents)
}

// decrypt opens the documents in place. It leaves alone a file that won't be
// applied anyway: one that doesn't parse, or is some other tool's secret.
func (r *reader) decrypt(name string, text []byte, documents []document.Document) *snapshot.Fault {
	roots := make([]*document.Value, len(documents))
	for i := range documents {
		roots[i] = documents[i].Root
	}
	mayBeManifest := func(root *document.Value) bool {
		return root.Is(document.List) || root.Get("kind") != nil || root.Get("items") != nil
	}
	if slices.Contains(roots, nil) || !slices.ContainsFunc(roots, mayBeManifest) || !slices.ContainsFunc(roots, sops.Encrypted) {
		return nil
	}
	plain, fault := sops.Decrypt(name, sops.Roots(text), r.useKeys(), &r.secrets)
	for i := range plain {
		documents[i].Root = plain[i]
	}
	return fault
}

// masked hides decrypted values in faults that may hold kustomize's words, or a filled placeholder.
func (r *reader) masked(faults []snapshot.Fault) []snapshot.Fault {
	secrets := r.secrets.List()
	for i := range faults {
		faults[i].Cause = redact.Text(faults[i].Cause, secrets...)
	}
	return faults
}

// checksum is a plain file's own SHA-256, as sha256sum gives it.
func checksum(inputs []input, result manifest.Result) string {
	if len(inputs) == 1 && !result.Substituted {
		if inputs[0].sum == [sha256.Size]byte{} {
			return ""
		}
		return hex.EncodeToString(inputs[0].sum[:])
	}
	digest := sha256.New()
	for _, in := range inputs {
		digest.Write([]byte(in.path))
		digest.Write(in.sum[:])
	}
	for i := 0; result.Substituted && i < len(result.Objects); i++ {
		digest.Write(result.Objects[i].JSON)
	}
	return hex.EncodeToString(digest.Sum(nil))
}
