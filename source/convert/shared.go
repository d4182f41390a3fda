package convert

import (
	"fmt"
	"slices"
)

// variables are a cluster's, for keelson.yaml. There each name has one value,
// whereas each Flux Kustomization has variables of its own.
type variables struct {
	// values override the secrets.
	values map[string]string
	// secrets are the encrypted Secrets that hold more of them. A later one overrides an earlier one.
	secrets []*object
	// origins says, for each name that a placeholder has, where the value is to come from.
	origins map[string]variable
}

// add reports whether a placeholder of that name gives the variable's value, and sees to it that it always will.
func (vs *variables) add(repo *repository, name string, v variable) bool {
	if vs.origins == nil {
		vs.origins, vs.values = map[string]variable{}, map[string]string{}
	}
	if known, used := vs.origins[name]; used {
		return known.value == v.value && known.missing == v.missing && isSameSecret(known.encrypted, v.encrypted)
	}
	vs.origins[name] = v
	switch {
	case v.encrypted != nil && !vs.place(repo, v.encrypted), v.missing != "" && !vs.holdsWith(repo, vs.secrets):
		delete(vs.origins, name)
		return false
	case v.isKnown():
		vs.values[name] = v.value
	}
	return true
}

// addMissing gives a variable whose value the input lacks a name that no other source has.
func (vs *variables) addMissing(repo *repository, name string, v variable) (placeholder string) {
	placeholder = name
	for n := 2; !vs.add(repo, placeholder, v); n++ {
		placeholder = fmt.Sprintf("%s_%d", name, n)
	}
	return placeholder
}

func isSameSecret(a, b *object) bool {
	return a == b || a != nil && b != nil && a.file == b.file && a.GetName() == b.GetName()
}

// place looks for an order of the secrets in which each name in use comes from its origin.
func (vs *variables) place(repo *repository, secret *object) bool {
	others := slices.DeleteFunc(slices.Clone(vs.secrets), func(o *object) bool { return o.file == secret.file })
	for at := len(others); at >= 0; at-- {
		if order := slices.Insert(slices.Clone(others), at, secret); vs.holdsWith(repo, order) {
			vs.secrets = order
			return true
		}
	}
	return false
}

func (vs *variables) holdsWith(repo *repository, secrets []*object) bool {
	last := map[string]*object{}
	for _, secret := range secrets {
		for _, written := range repo.objectsOf(secret.file) {
			if written.GetKind() != "Secret" {
				return false // Keelson could not read the file as variables.
			}
			for name := range dataOf(written) {
				last[name] = written
			}
		}
	}
	for name, v := range vs.origins {
		if !v.isKnown() && !isSameSecret(last[name], v.encrypted) {
			return false
		}
	}
	return true
}
