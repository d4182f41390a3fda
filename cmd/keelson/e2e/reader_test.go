package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/toolbox"
	"keelson.io/keelson/deploy/transcript"
)

// putOnPath lets a scene's scripts call keelson and the tools by name. It returns the folder, for more programs.
func putOnPath(t *testing.T, s *harness.Scene, tools ...toolbox.Tool) string {
	bin := filepath.Join(s.Dir, "bin")
	s.Must(os.Mkdir(bin, 0o755))
	s.Must(os.Symlink(harness.Binary(t), filepath.Join(bin, "keelson")))
	for _, tool := range tools {
		program, err := toolbox.Path(t.Context(), tool)
		s.Must(err)
		s.Must(os.Symlink(program, filepath.Join(bin, filepath.Base(program))))
	}
	s.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	return bin
}

// guideReader follows a guide as its reader does, on a server that has the package's config file.
type guideReader struct {
	*harness.Scene
	t *testing.T
	// etc stands for /etc/keelson, and bin is first on the PATH.
	etc, bin string
	// standIns are pairs: a path, an address or a name in the guide, and the test's own for it.
	standIns []string
	service  *harness.Daemon
}

func newGuideReader(t *testing.T, s *harness.Scene, tools ...toolbox.Tool) *guideReader {
	r := &guideReader{Scene: s, t: t, etc: filepath.Join(s.Dir, "etc"), bin: putOnPath(t, s, tools...)}
	r.standIn("/etc/keelson", r.etc)
	r.standIn("default", s.Namespace)
	s.ManifestsDir, s.StaticDir = r.etc+"/manifests", r.etc+"/static"
	for _, folder := range []string{s.ManifestsDir, s.StaticDir + "/charts", r.etc + "/config.yaml.d"} {
		s.Must(os.MkdirAll(folder, 0o755))
	}
	s.Write(r.etc+"/config.yaml", r.localize(s.Read(harness.Root("deploy/package/config.yaml"))))
	s.Write(s.Dir+"/home/.gitconfig", "[user]\nname = Keelson\nemail = keelson@localhost\n[maintenance]\nauto = false\n")
	s.Unsetenv("KEELSON_MANIFESTS_DIR")
	s.Unsetenv("KEELSON_STATIC_DIR")
	s.Setenv("KEELSON_SYSTEM_NAMESPACE", "$NS")
	r.goToServer()
	return r
}

func (r *guideReader) standIn(inGuide, inTest string) {
	r.standIns = append(r.standIns, inGuide, r.Expand(inTest))
}

func (r *guideReader) localize(text string) string {
	return strings.NewReplacer(r.standIns...).Replace(text)
}

func (r *guideReader) goToServer() {
	r.Setenv("KEELSON_CONFIG", r.etc+"/config.yaml")
	r.Write(r.Dir+"/cwd", r.Dir)
}

// goToClone moves the reader to a workstation, which has no config file.
func (r *guideReader) goToClone(dir string) {
	r.Setenv("KEELSON_CONFIG", os.DevNull)
	r.Write(r.Dir+"/cwd", dir)
}

// follow runs each sh block once, and repeats each command of a console block until it prints what is shown.
// Every section with commands needs an entry in after, which checks its outcome and sets up the next.
// The entry may be nil if the section shows output.
func (r *guideReader) follow(guide string, after map[string]func()) {
	r.t.Helper()
	blocks := transcript.Blocks(r.Read(harness.Root("docs/guides/" + guide)))
	showsOutput := map[string]bool{}
	for i, block := range blocks {
		switch block.Language {
		case "sh":
			r.runScript(block.Code)
		case "console":
			for _, command := range block.Commands() {
				r.waitShown(command)
				showsOutput[block.Heading] = true
			}
		default:
			r.t.Fatalf("%s has a block of %q, which would go untested", guide, block.Language)
		}
		if i+1 < len(blocks) && blocks[i+1].Heading == block.Heading {
			continue
		}
		check, known := after[block.Heading]
		if !known || check == nil && !showsOutput[block.Heading] {
			r.t.Fatalf("nothing checks the commands under %q", block.Heading)
		}
		if check != nil {
			check()
		}
		delete(after, block.Heading)
	}
	for heading := range after {
		r.t.Errorf("%s has no commands under %q", guide, heading)
	}
}

var systemctlLine = regexp.MustCompile(`(?m)^systemctl (.*) keelson\n\z`)

// runScript runs a block. A last line that calls systemctl acts on the test's own daemon.
func (r *guideReader) runScript(script string) {
	r.t.Helper()
	r.shell(systemctlLine.ReplaceAllString(script, "")).WantExit(0)
	match := systemctlLine.FindStringSubmatch(script)
	if match == nil {
		return
	}
	switch verb := match[1]; verb {
	case "start", "enable --now":
		r.startService()
	case "reload":
		r.service.Signal(syscall.SIGHUP)
	case "stop":
		r.service.Stop()
	default:
		r.t.Fatalf("the test has nothing for systemctl %s", verb)
	}
}

func (r *guideReader) startService() { r.service = r.Run() }

func (r *guideReader) waitShown(command transcript.Command) {
	r.t.Helper()
	command.Shown = r.localize(command.Shown)
	r.Eventually(func() error {
		if output := r.shell("exec 2>&1; " + command.Script).Stdout; !command.Matches(output) {
			return fmt.Errorf("%s\nprinted:\n%s\nbut the guide shows:\n%s", command.Script, output, command.Shown)
		}
		return nil
	})
}

var outsideTheTest = regexp.MustCompile(`[\s='">]/(etc|var|srv|media|usr|root)/\S*|https://\w\S*|systemctl|sudo`)

// shell gives each script a new shell, so the working directory is handed on in a file.
func (r *guideReader) shell(script string) *harness.Result {
	r.t.Helper()
	if found := outsideTheTest.FindString(r.withoutStandIns(script)); found != "" {
		r.t.Fatalf("the test has no stand-in for %q in:\n%s", found, script)
	}
	r.Setenv("CWD_FILE", r.Dir+"/cwd")
	return r.Exec("bash", "-euo", "pipefail", "-c", `cd "$(<"$CWD_FILE")"; trap 'pwd >"$CWD_FILE"' EXIT; `+r.localize(script))
}

func (r *guideReader) withoutStandIns(script string) string {
	for i := 0; i < len(r.standIns); i += 2 {
		script = strings.ReplaceAll(script, r.standIns[i], "stand-in")
	}
	return script
}
