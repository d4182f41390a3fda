package preview

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/dryrun"
)

func TestDescribeMasks(t *testing.T) {
	asJSON := func(text string) []byte {
		data, err := yaml.YAMLToJSON([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	update := func(r kube.Resource, before, after string) []object.Outcome {
		return []object.Outcome{{Ref: object.Ref{Group: r.Group, Kind: r.Kind, Name: "a"}, Verb: object.Updated,
			Before: &kube.Object{JSON: asJSON(before)}, After: &kube.Object{JSON: asJSON(after)}}}
	}
	values := func(text string, secret bool) dryrun.Values {
		return dryrun.Values{JSON: asJSON(text), IsSecret: func(string) bool { return secret }}
	}
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	bulk := "bulk: [" + strings.Repeat("1,", maxYAMLValues) + "]\n"
	for _, c := range []struct {
		name         string
		step         dryrun.Step
		hides, shows string
	}{
		{"a short value in a Secret", dryrun.Step{
			Outcomes: update(kube.Secrets, "data: {pin: "+encode("71")+"}", "data: {pin: "+encode("72")+"}"),
		}, encode("71") + " " + encode("72"), "+  pin: '*** (changed)'"},
		{"a user name stays readable elsewhere", dryrun.Step{
			Outcomes: append(update(kube.Secrets, "{}", "stringData: {username: postgres}"),
				update(kube.ConfigMaps, "{}", "data: {image: 'postgres:17'}")...),
		}, "", "image: postgres:17"},
		{"an indented key", dryrun.Step{
			Release:  &dryrun.Release{},
			Secrets:  []string{"first-line\nsecond-line"},
			Outcomes: update(kube.ConfigMaps, "{}", `data: {f: "key: |\n  first-line\n  second-line\nport: 1"}`),
		}, "first-line second-line", "port: 1"},
		{"quoted and escaped", dryrun.Step{
			Secrets:  []string{`qq"&qq`},
			Outcomes: update(kube.ConfigMaps, "{}", `data: {a: '"qq\"\u0026qq"', b: 'x?p=qq%22%26qq'}`),
		}, "qq", "x?p=***"},
		{"inside longer base64", dryrun.Step{
			Secrets:  []string{"hunter22"},
			Outcomes: update(kube.ConfigMaps, "{}", "data: {a: Basic "+encode("u:hunter22")+"}"),
		}, encode("u:hunter22"), "Basic ***"},
		{"a number", dryrun.Step{
			Secrets:  []string{"918273"},
			Outcomes: update(kube.ConfigMaps, "{}", "spec: {pin: 918273, port: 80}"),
		}, "918273", "port: 80"},
		{"a key that left an encrypted file", dryrun.Step{
			Secrets:  []string{"other"},
			Outcomes: update(kube.ConfigMaps, "data: {gone: former, kept: same}", "data: {kept: same}"),
		}, "former", "-  gone: '***'"},
		{"a password in valuesContent, and in a comment", dryrun.Step{
			Outcomes: update(api.HelmCharts, `spec: {valuesContent: "db: {password: abc} # was xyz"}`,
				`spec: {valuesContent: "db: {password: abd, existingSecret: named}"}`),
		}, "abc abd xyz", "existingSecret: named"},
		{"credentials in a URL", dryrun.Step{
			Outcomes: update(api.HelmCharts, "spec: {repo: 'https://tok3n@a.example'}", "spec: {repo: 'https://u:pa55@b.example'}"),
		}, "tok3n pa55", "https://***@b.example"},
		{"a deleted object", dryrun.Step{
			Outcomes: []object.Outcome{{Verb: object.Deleted, Before: &kube.Object{JSON: asJSON("data: {k: once-encrypted}")}}},
		}, "once-encrypted", `"delete"`},
		{"a short secret value", dryrun.Step{
			Release: &dryrun.Release{Action: "upgrade", OldValues: values("pin: 71", true),
				Values: values("pin: 72", true)},
		}, "71 72", "+pin: '*** (changed)'"},
		{"what a failed revision left", dryrun.Step{
			Outcomes: update(kube.ConfigMaps, "data: {k: between}", "data: {k: plain}"),
			Release: &dryrun.Release{Action: "upgrade", Tried: []dryrun.Values{values("k: between", true)},
				Values: values("k: plain", false)},
		}, "between", "-  k: '***'"},
		{"a huge Secret, which is shown as JSON", dryrun.Step{
			Outcomes: update(kube.Secrets, bulk+"stringData: {pin: former}", bulk+"stringData: {pin: latter}"),
		}, "former latter", `\"pin\": \"*** (changed)\"`},
		{"the keys and values of a huge object", dryrun.Step{
			Secrets:  []string{`qq"<qq`},
			Outcomes: update(kube.ConfigMaps, bulk+"data: {gone: former}", bulk+`data: {'qq"<qq': a, b: 'x qq"<qq'}`),
		}, "qq former", `\"b\": \"x ***\"`},
		{"an error", dryrun.Step{
			Secrets:  []string{"hunter22"},
			Problems: []string{"bad value hunter22"},
		}, "hunter22", "bad value ***"},
	} {
		t.Run(c.name, func(t *testing.T) {
			data, err := json.Marshal(Describe([]*dryrun.Step{&c.step}, nil))
			if err != nil || !strings.Contains(string(data), c.shows) {
				t.Errorf("want %q in %s (%v)", c.shows, data, err)
			}
			for secret := range strings.FieldsSeq(c.hides) {
				if strings.Contains(string(data), secret) {
					t.Errorf("%q shows in %s", secret, data)
				}
			}
		})
	}
}
