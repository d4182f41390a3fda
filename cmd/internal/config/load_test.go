package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
)

// host is a machine of the test's own: its root, variables and arguments.
type host struct {
	files, env map[string]string
	args       []string
}

const (
	mainFile = "etc/keelson/config.yaml"
	dropIn   = mainFile + ".d/"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func (h host) load(t *testing.T) (*Settings, error) {
	t.Helper()
	s := &Settings{root: t.TempDir()}
	t.Chdir(s.root)
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "KEELSON_") || strings.HasPrefix(name, "KUBE") ||
			name == "CREDENTIALS_DIRECTORY" {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", s.root+"/home")
	for name, value := range h.env {
		t.Setenv(name, value)
	}
	for name, text := range h.files {
		write(t, filepath.Join(s.root, name), text)
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	s.Flags(flags)
	if err := flags.Parse(h.args); err != nil {
		t.Fatal(err)
	}
	return s, s.Load(flags)
}

func config(text string) host { return host{files: map[string]string{mainFile: text}} }

func listing(s *Settings) string {
	var all []string
	for _, g := range s.Given() {
		all = append(all, strings.TrimPrefix(g.Source+"."+g.Key, ".")+"="+strings.ReplaceAll(g.Value, s.root, ""))
	}
	return strings.Join(all, " ")
}

func inUTF16(text string, big bool) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		if big {
			unit = unit<<8 | unit>>8
		}
		out = append(out, byte(unit), byte(unit>>8))
	}
	return string(out)
}

func TestLoad(t *testing.T) {
	const plain, plainly = "debug: yes\ndisable:\n- é\n", "debug=true disable=[é]"
	for name, row := range map[string]struct {
		host
		want string
	}{
		"no config at all":    {host{}, ""},
		"only comments":       {config("# nothing\n---\n"), ""},
		"mark and CRLF":       {config("\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n")), plainly},
		"UTF-16 from Notepad": {config(inUTF16("\ufeff"+plain, false)), plainly},
		"UTF-16, big-endian":  {config(inUTF16("\ufeff"+plain, true)), plainly},
		"flag over variable over file": {host{files: map[string]string{mainFile: "{context: file, instance: file, git-ref: file}"},
			env: map[string]string{"KEELSON_CONTEXT": "variable", "KEELSON_INSTANCE": "variable"}, args: []string{"--context=flag"}},
			"context=flag git-ref=file instance=variable"},
		"drop-ins replace, append and reset": {host{files: map[string]string{
			mainFile: "{disable: [a], tls-san: a, context: a, debug: true}", dropIn + "1.YAML": "{disable+: 'b, c', tls-san: b}",
			dropIn + "2.yml":      "{disable+: [d], debug: }",
			dropIn + "3.yaml.bak": "context: old", dropIn + ".4.yaml": "context: hidden"}},
			"context=a disable=[a,b,c,d] tls-san=[b]"},
		"drop-ins with no main file": {host{files: map[string]string{dropIn + "a.yaml": "debug: true"}}, "debug=true"},
		"appending to a default":     {config("trusted-namespaces+: ops"), "trusted-namespaces=[kube-system,ops]"},
		"emptying a default":         {config("trusted-namespaces: []"), "trusted-namespaces=[]"},
		"a flag replaces a list": {host{files: map[string]string{mainFile: "disable+: a"}, args: []string{"--disable=b"}},
			"disable=[b]"},
		"scalars stay as written": {config("{git-ref: 1.10, drift: off, cluster-label: {rack: 007}}"),
			"cluster-label=[rack=007] drift=off git-ref=1.10"},
		"paths start at the file": {config("{manifests-dir: m, git-url: ../r, age-key-file: ~/k}"),
			"age-key-file=/home/k git-url=/etc/r manifests-dir=/etc/keelson/m"},
		"another file": {host{files: map[string]string{mainFile: "context: a", "b": "context: b"},
			args: []string{"--config=b"}}, "config=b context=b"},
		"no file": {host{files: map[string]string{mainFile: "nonsense"}, args: []string{"--config=/dev/null"}},
			"config=/dev/null"},
		"a Service's variables": {host{env: map[string]string{"KEELSON_PORT": "tcp://127.0.0.1:1",
			"KEELSON_SERVICE_HOST": "127.0.0.1"}}, ""},
		"URLs keep their secrets": {config("{git-url: 'https://u:p@ss@h/r?t=x', git-proxy: 'u:p@h:1', git-status-url: 'git@h:r'}"),
			"git-proxy=u:***@h:1 git-status-url=git@h:r git-url=https://***@h/r?***"},
		"credentials fill what is unset": {host{env: map[string]string{"CREDENTIALS_DIRECTORY": "c"}, files: map[string]string{
			mainFile: "{token-file: /t, sources: [{name: a, git-url: /a}, {name: b, git-url: /b}]}", "c/token": "", "c/age-key": "",
			"c/a.git-token": ""}},
			"age-key-file=c/age-key token-file=/t a.git-token-file=c/a.git-token a.git-url=/a b.git-url=/b"},
		"a command sees the service's credentials": {host{files: map[string]string{serviceCredentials + "/git-token": ""}},
			"git-token-file=" + serviceCredentials + "/git-token"},
	} {
		t.Run(name, func(t *testing.T) {
			s, err := row.load(t)
			if err != nil || listing(s) != row.want {
				t.Errorf("got %q, %v\nwant %q", listing(s), err, row.want)
			}
		})
	}
}

func TestMistakes(t *testing.T) {
	for name, row := range map[string]struct {
		host
		want string
	}{
		"mistyped key": {config("debug: true\nmanifest-dir: /a"),
			`config.yaml:2: "manifest-dir" is no setting; did you mean manifests-dir?`},
		"camel case":          {config("gitURL: /a"), "did you mean git-url?"},
		"a secret in place":   {config("git-token: hunter2"), "did you mean git-token-file?"},
		"k3s's key":           {config("disable-helm-controller: true"), "did you mean claim-charts?"},
		"nothing like it":     {config("flannel-backend: none"), "keelson help settings lists them"},
		"disabling Helm":      {config("disable: helm"), "set claim-charts: never"},
		"disabling by file":   {config("disable: [apps/web.yaml]"), "write web"},
		"twice in a file":     {config("debug: true\ndebug: false"), "config.yaml:2: debug is already set on line 1"},
		"appending to one":    {config("context+: a"), "remove the +"},
		"a list for one":      {config("manifests-dir: [a, b]"), "takes one value"},
		"time with no unit":   {config("\ntimeout: 300"), `config.yaml:2: timeout is "300"; add a unit, as in 300s`},
		"unknown choice":      {config("drift: fix"), `config.yaml:1: drift is "fix"; use one of correct, warn, off`},
		"port alone":          {config("listen: 8443"), "write 127.0.0.1:8443"},
		"half a key pair":     {config("tls-cert-file: /a"), "set tls-key-file too"},
		"tab":                 {config("disable:\n\t- a"), "config.yaml:2:1: invalid YAML: the line is indented with a tab"},
		"value with a star":   {config("context: *hunter2"), `config.yaml:1:10: invalid YAML: a value that starts with "*"`},
		"UTF-16 with no mark": {config(inUTF16("debug: true", true)), "UTF-16 with no byte order mark"},
		"pasted flag": {config("debug: true\n--git-url=https://u:hunter2@h\ncontext: a"),
			"config.yaml:2: write each setting as key: value"},
		"no mapping":   {config("git-url=https://u:hunter2@h"), "config.yaml:1: write each setting as key: value"},
		"curly quotes": {config("context: “a”"), "type plain quotes"},
		"too large":    {config(strings.Repeat("#", maxFileSize+1)), "up to 1 MiB"},
		"in a drop-in": {host{files: map[string]string{dropIn + "a.yaml": "debug: maybe"}},
			`a.yaml:1: debug is "maybe"; use true or false`},
		"wrong extension":     {host{files: map[string]string{"etc/keelson/config.yml": ""}}, "rename it to config.yaml"},
		"named file missing":  {host{args: []string{"--config=a.yaml"}}, "--config names a.yaml, which does not exist"},
		"mistyped variable":   {host{env: map[string]string{"KEELSON_MANIFEST_DIR": "a"}}, "did you mean KEELSON_MANIFESTS_DIR?"},
		"bad variable":        {host{env: map[string]string{"KEELSON_DRIFT": "on"}}, `KEELSON_DRIFT is "on"`},
		"sources as mapping":  {config("sources: {a: {git-url: /a}}"), "must be a list"},
		"source with no name": {config("sources:\n- git-url: /a"), "config.yaml:2: the source has no name"},
		"colon in a name":     {config("sources: [{name: 'a:b', git-url: /a}]"), "no colon"},
		"two of a name": {config("sources:\n- {name: a, git-url: /a}\n- {name: a, git-url: /b}"),
			"config.yaml:3: there is already a source named a"},
		"the top one's name":  {config("{git-url: /a, sources: [{name: git, git-url: /b}]}"), "already a source named git"},
		"one directory twice": {config("{manifests-dir: /a/, sources: [{name: b, manifests-dir: /a}]}"), "the same directory"},
		"both kinds":          {config("sources: [{name: a, git-url: /a, manifests-dir: /b}]"), "needs either"},
		"branch of a source":  {config("sources: [{name: a, git-url: /a, branch: b}]"), "did you mean git-ref?"},
		"top key in a source": {config("sources: [{name: a, git-url: /a, listen: ':1'}]"), "move it to the top level"},
		"git key for nobody":  {config("{git-signers-file: /k, sources: [{name: a, git-url: /a}]}"), "move it into its source"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := row.load(t)
			if err == nil || !strings.Contains(err.Error(), row.want) || strings.Contains(err.Error(), "hunter2") ||
				strings.Contains(err.Error(), "\n") {
				t.Errorf("got %v\nwant one line with %q", err, row.want)
			}
		})
	}
}

func TestSourcesInheritPolicyAndNoAccess(t *testing.T) {
	s, err := host{files: map[string]string{
		mainFile:          "{git-url: /top, git-token-file: /t, drift: warn, disable: x, sources: [{name: a, git-url: /a, disable+: y}]}",
		dropIn + "b.yaml": "sources+: [{name: b, manifests-dir: /b, drift: off}]"}}.load(t)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, c := range s.Sources() {
		got = append(got, strings.Join([]string{c.Name, c.Dir + c.Git.URL, c.Drift, strings.Join(c.Disable, "+"), c.Git.TokenFile,
			c.Git.Interval.String()}, " "))
	}
	if diff := cmp.Diff([]string{"b /b off x  1m0s", "git /top warn x /t 1m0s", "a /a warn x+y  1m0s"}, got); diff != "" {
		t.Error(diff)
	}
}
