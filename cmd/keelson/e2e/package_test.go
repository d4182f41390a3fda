package e2e

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/toolbox"
)

// asDeveloper runs a script with the developer's Go caches, which a scene lacks.
func asDeveloper(t *testing.T, dir, script string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "MAKEFLAGS=")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

func packageScript(t *testing.T, s *harness.Scene) func(version, binary, out string, formats ...string) {
	nfpm, err := toolbox.Path(t.Context(), toolbox.Nfpm)
	s.Must(err)
	s.Setenv("NFPM", nfpm)
	s.Setenv("SOURCE_DATE_EPOCH", "1700000000")
	s.Exec(harness.Build(t, "./cmd/internal/manual"), "share", "share", "v1.2.3").WantExit(0)
	return func(version, binary, out string, formats ...string) {
		t.Helper()
		s.Setenv("VERSION", version)
		arch := strings.TrimSpace(s.Exec("dpkg", "--print-architecture").WantExit(0).Stdout)
		s.Exec(harness.Root("deploy/package/pack.sh"), append([]string{binary, arch, "share", out}, formats...)...).WantExit(0)
	}
}

func TestPackageFromACloneInstallsWorksAndLeavesAllBehind(t *testing.T) {
	s := harness.New(t)
	// The repository is made of the work tree, so that edits not yet committed count.
	asDeveloper(t, s.Dir, `
		git init --quiet origin
		git -C origin --work-tree="$1" add --all
		git -C origin -c user.name=test -c user.email=test@localhost commit --quiet --message=all
		git -C origin tag v1.2.3
		git clone --quiet "file://$PWD/origin" clone
		make -C clone install DESTDIR="$PWD/installed"
		mv installed/usr/bin/keelson built
		test -f installed/usr/lib/systemd/system/keelson.service -a -d installed/etc/keelson/manifests
		rm -rf origin clone`, harness.Root("."))
	s.Write("a.yaml", cm("from-clone", "1"))
	s.Exec(s.Dir+"/built", "sync").WantExit(0)
	s.WantExists("configmap", "from-clone")

	packageScript(t, s)("v1.2.3", "built", "dist", "deb")
	root := filepath.Join(s.Dir, "root")
	s.Write(root+"/var/lib/dpkg/status", "")
	s.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin")
	dpkg := func(arguments string) {
		t.Helper()
		s.Exec("sh", "-c", `dpkg --root="$0" --log="$0/log" --force-not-root --force-script-chrootless `+arguments, root).WantExit(0)
	}
	dpkg("--install dist/keelson_1.2.3_*.deb")
	keelson, config := root+"/usr/bin/keelson", root+"/etc/keelson/config.yaml"
	s.Exec(keelson, "version").WantOutput("keelson v1.2.3 ")
	s.Read(root + "/usr/share/man/man1/keelson-run.1.gz")
	s.Read(root + "/usr/share/bash-completion/completions/keelson")

	// The packaged paths start at /, so they are moved into the scratch root.
	edited := strings.ReplaceAll(s.Read(config), " /etc/", " "+root+"/etc/")
	s.Write(config, edited)
	s.Unsetenv("KEELSON_MANIFESTS_DIR")
	s.Unsetenv("KEELSON_STATIC_DIR")
	s.Setenv("KEELSON_INSTANCE", "$NS-packaged")
	manifest := root + "/etc/keelson/manifests/app.yaml"
	s.Write(manifest, installedChart(s))
	s.Exec(keelson, "sync", "--config", config).WantExit(0)
	s.WantHistory("app", "deployed")

	unit := strings.ReplaceAll(s.Read(root+"/usr/lib/systemd/system/keelson.service"), "=/usr/bin/", "="+root+"/usr/bin/")
	s.Write(s.Dir+"/keelson.service", unit)
	if said := s.Exec("systemd-analyze", "verify", "--man=no", "./keelson.service").WantExit(0); strings.Contains(said.Stderr, "keelson") {
		t.Errorf("systemd-analyze verify: %s", said.Stderr)
	}
	verdict := s.Exec("systemd-analyze", "security", "--offline=true", "./keelson.service").WantExit(0).Stdout
	score := regexp.MustCompile(`keelson.service: ([\d.]+)`).FindStringSubmatch(verdict)
	if score == nil {
		t.Fatalf("no score in %s", verdict)
	}
	if exposure, err := strconv.ParseFloat(score[1], 64); err != nil || exposure >= 2.5 {
		t.Errorf("the unit's exposure is %s, want under 2.5", score[1])
	}

	s.Exec("systemctl", "--root="+root, "enable", "keelson").WantExit(0)
	s.WantNoWrites(func() {
		dpkg("--install dist/*.deb")
		dpkg("--remove keelson")
		dpkg("--install dist/*.deb")
		s.Exec("systemctl", "--root="+root, "is-enabled", "keelson").WantExit(0)
		if s.Read(config) != edited {
			t.Error("an upgrade replaced the config")
		}
		dpkg("--purge keelson")
	})
	if _, err := os.Stat(keelson); err == nil {
		t.Error("the binary is still there")
	}
	if links, _ := filepath.Glob(root + "/etc/systemd/system/*/keelson.service"); len(links) > 0 {
		t.Errorf("the purge left %s", links)
	}
	s.Read(manifest)
	s.WantExists("configmap", "app")
}

// installedChart is a HelmChart whose release is the ConfigMap app.
func installedChart(s *harness.Scene) string {
	chart := s.Chart("app", "1.0.0", harness.Files{"templates/a.yaml": cm("app", "1")})
	return "{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: app, namespace: $NS}, spec: {chartContent: " +
		chart.Base64() + "}}"
}

func TestPackagesAreReproducibleAndOrdered(t *testing.T) {
	s := harness.New(t)
	pack := packageScript(t, s)
	var runs [2]map[string]string
	for i := range runs {
		out := "dist" + strconv.Itoa(i)
		s.Write(s.Dir+"/binary", "any bytes")
		// Only the second run's files are private to their owner.
		s.Must(os.Chmod(s.Dir+"/binary", os.FileMode(0o644-0o044*i)))
		pack("v1.2.3", "binary", out, "deb", "rpm")
		paths, err := filepath.Glob(filepath.Join(s.Dir, out, "*"))
		s.Must(err)
		runs[i] = map[string]string{}
		for _, path := range paths {
			runs[i][filepath.Base(path)] = s.Read(path)
		}
	}
	if len(runs[0]) != 2 || !maps.Equal(runs[0], runs[1]) {
		t.Errorf("two runs gave %d and %d packages, which must be 2 and the same", len(runs[0]), len(runs[1]))
	}

	older := "0"
	for _, version := range []string{"9abc123", "v1.2.3-rc1", "v1.2.3", "v1.2.3-9-gabc1234", "v1.2.3-10-g1234abc-dirty"} {
		pack(version, "binary", version, "deb")
		newer := strings.TrimSpace(s.Exec("sh", "-c", "dpkg-deb --field $0/*.deb Version", version).WantExit(0).Stdout)
		s.Exec("dpkg", "--compare-versions", older, "lt", newer).WantExit(0)
		older = newer
	}
}
