package preview

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/dryrun"
)

// shortestMatch is the length below which a value occurs in a Secret by chance.
const shortestMatch = 4

var (
	secretKey = regexp.MustCompile(`(?i)(pass(word|wd|phrase)|secret|token|(api|secret|access|private)[-_]?key|credentials?)s?$`)
	// Keys such as existingSecret only name one.
	referenceKey = regexp.MustCompile(`(?i)^existing|pullsecrets?$`)
	// What a Secret holds under these keys is hidden there, but is too common
	// a word to hide everywhere else.
	commonKey = regexp.MustCompile(`(?i)(user(name)?|host(name)?|port|database|dbname|type|name(space|override)?` +
		`|region|protocol|scheme|level)$`)
)

func isSecretKey(key string) bool {
	return secretKey.MatchString(key) && !referenceKey.MatchString(key)
}

// harvest finds what is secret. declared was encrypted or given as secret
// values; all also has what Secrets hold, and values that look like passwords.
type harvest struct{ declared, all []string }

func harvestOf(steps []*dryrun.Step) harvest {
	h := harvest{}
	for _, step := range steps {
		h.declared = append(h.declared, step.Secrets...)
		var held []string
		for _, w := range step.Stated {
			held = append(held, h.object(w.Ref, &kube.Object{JSON: w.JSON})...)
		}
		for _, o := range step.Outcomes {
			held = slices.Concat(held, h.object(o.Ref, o.Before), h.object(o.Ref, o.After))
		}
		if r := step.Release; r != nil {
			h.values(r, strings.Join(held, "\n"))
		}
	}
	h.all = append(h.all, h.declared...)
	return h
}

// object notes an object's secrets, and returns what it holds if it is a Secret.
func (h *harvest) object(ref object.Ref, o *kube.Object) (held []string) {
	if !dryrun.MayHoldSecrets(ref) {
		return nil
	}
	eachText(contentOf(ref, o), func(keys []string, text string) {
		key := keys[len(keys)-1]
		switch {
		case api.IsHelmKind(ref):
			if isValuePath(keys) && isSecretKey(key) {
				h.all = append(h.all, text)
			}
			return
		case keys[0] == "data":
			if plain, err := base64.StdEncoding.DecodeString(text); err == nil {
				text = string(plain)
			}
		case keys[0] != "stringData":
			return
		}
		held = append(held, text)
		var inner map[string]any
		switch {
		case yaml.Unmarshal([]byte(text), &inner) == nil && len(inner) > 0 && strings.Contains(strings.TrimSpace(text), "\n"):
			// The lines of a file of settings are found in many others.
			eachText(inner, func(keys []string, text string) {
				if isSecretKey(keys[len(keys)-1]) {
					h.all = append(h.all, text)
				}
			})
		case !commonKey.MatchString(key):
			h.all = append(h.all, text)
		}
	})
	return held
}

func isValuePath(keys []string) bool {
	return len(keys) > 2 && keys[0] == "spec" && slices.Contains([]string{"values", "valuesContent", "set"}, keys[1])
}

// values notes those of a release's values that are from a Secret, that end up
// in one, or that take the place of either.
func (h *harvest) values(r *dryrun.Release, held string) {
	sides := append([]dryrun.Values{r.Values, r.OldValues}, r.Tried...)
	sensitive, plain := map[string]bool{}, map[string]bool{}
	for i, side := range sides {
		eachText(treeOf(side.JSON), func(keys []string, text string) {
			path, key := dotted(keys), keys[len(keys)-1]
			switch {
			case side.IsSecret(path) && !plain[path+"="+text]:
				h.declared = append(h.declared, text)
				sensitive[path] = true
			case isSecretKey(key), len(text) >= shortestMatch && !commonKey.MatchString(key) && strings.Contains(held, text):
				sensitive[path] = true
			case i == 0:
				plain[path+"="+text] = true
			}
		})
	}
	for _, side := range sides {
		eachText(treeOf(side.JSON), func(keys []string, text string) {
			if sensitive[dotted(keys)] {
				h.all = append(h.all, text)
			}
		})
	}
}
