package doctor

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"math/big"
	"strings"
	"testing"
	"time"

	"keelson.io/keelson/apply/kube"
)

func TestAdvice(t *testing.T) {
	for name, c := range map[string]struct{ text, message, fix string }{
		"its own next step": {"a.yaml:1: no namespace; create it; or else", "a.yaml:1: no namespace", "create it; or else"},
		"no next step":      {"a.yaml:1: bad; it stays", "a.yaml:1: bad; it stays", "otherwise"},
		"a template":        {"a.yaml:1: found a template; render the file first", "a.yaml:1: found a template", "render the file first"},
		"a chart out of reach": {text: "a.yaml:1: fetch oci://example.com/web: connection refused",
			fix: "check the HelmChart's repo, chart and version, and that Keelson's host can reach that address, " +
				"through HTTPS_PROXY if it needs a proxy"},
		"a missing right": {text: `User "my user" cannot patch resource "deployments" in API group "apps" in the namespace "web"`,
			fix: "kubectl --namespace web create role keelson-deployments --verb=get,list,watch,create,update,patch,delete " +
				"--resource=deployments.apps && " +
				"kubectl --namespace web create rolebinding keelson-deployments --role=keelson-deployments --user='my user'"},
	} {
		if f := advised(Problem, "", c.text, "otherwise"); f.Fix != c.fix || c.message != "" && f.Message != c.message {
			t.Errorf("%s: got %q and %q", name, f.Message, f.Fix)
		}
	}
}

func TestCertificates(t *testing.T) {
	now := time.Now()
	valid := func(fromDay, toDay int) string {
		public, private, err := ed25519.GenerateKey(rand.Reader)
		if err != nil {
			t.Fatal(err)
		}
		template := &x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: now.AddDate(0, 0, fromDay),
			NotAfter: now.AddDate(0, 0, toDay)}
		der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
		if err != nil {
			t.Fatal(err)
		}
		return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	}
	for name, c := range map[string]struct {
		pem    string
		bundle bool
		want   Result
	}{
		"months left":                  {valid(-100, 265), false, OK},
		"three weeks left":             {valid(-344, 21), false, Warning},
		"short-lived by design":        {valid(-1, 6), false, OK},
		"not valid yet":                {valid(1, 365), false, Problem},
		"an expired leaf and its CA":   {valid(-365, -1) + valid(-365, 999), false, Problem},
		"an old CA with its successor": {valid(-365, -1) + valid(-365, 999), true, OK},
	} {
		if got, why := judgeCertificates([]byte(c.pem), c.bundle, now); got != c.want {
			t.Errorf("%s: got %s (%s), want %s", name, got, why, c.want)
		}
	}
}

func TestAnOutageIsNotAHooksFault(t *testing.T) {
	outage := (&kube.UnreachableError{Host: "https://127.0.0.1:1", Err: errors.New("refused")}).Error()
	const hook = "install failed: Job helm-install-web: pre-install hook: Job n/migrate: "
	for problem, want := range map[string]bool{
		hook + "it failed": true,
		hook + "it failed; its last lines: " + outage: true,
		hook + outage: false,
	} {
		if ref, _, got := failedHook(problem); got != want || got && ref.Name != "migrate" {
			t.Errorf("%s: got %s, %t", problem, ref, got)
		}
	}
	if f := advised(Problem, "", hook+outage, "correct the values"); !strings.HasPrefix(f.Fix, "start the API server") {
		t.Errorf("got %q", f.Fix)
	}
}

func TestOnlyAClusterBeforeTheSupportedRangeGetsAWarning(t *testing.T) {
	for server, want := range map[string]int{"v1.24.17+k3s1": 1, "v1.25.0+k3s1": 0, "v1.34.3": 0, "": 0} {
		if got := checkVersion(server); len(got) != want {
			t.Errorf("%q: got %v", server, got)
		}
	}
}
