package notify

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.io/keelson/cmd/internal/screen"
	"keelson.io/keelson/sync/status"
)

// A message stays within what every chat service takes. Lengths are in bytes, which are never fewer than characters.
const (
	maxMessage = 1900
	maxHeading = 200
	maxLines   = 10
)

// announced maps what was last announced as failing to its state then.
type announced map[string]string

// daemonSubject has the problems that no record holds.
const daemonSubject = "the daemon"

// subject is a source, a file, a release or the daemon.
type subject struct {
	health         status.Health
	state, message string
}

func subjectsOf(r *status.Report) map[string]subject {
	all := map[string]subject{daemonSubject: {health: status.Healthy, state: "ready"}}
	if len(r.Problems) > 0 {
		all[daemonSubject] = subject{status.Failing, "failed", r.Problems[0]}
	}
	for _, s := range r.Sources {
		name := s.Title()
		if s.Error != "" {
			all[name] = subject{status.Failing, "failed", s.Error}
		} else if _, twice := all[name]; !twice {
			all[name] = subject{health: status.Healthy, state: "ready"}
		}
	}
	for _, f := range r.Files {
		if f.Echoes() {
			// The file is applied; its releases speak for themselves.
			f.Health, f.Label = status.Healthy, "ready"
		}
		all["file "+f.Name] = subject{f.Health, f.Label, f.Message}
	}
	for _, release := range r.Releases {
		if release.Label == "applying" {
			// Its pods may still fail, but the step's outcome is the news.
			release.Health = status.Progressing
		}
		all["HelmChart "+release.Name] = subject{release.Health, release.Label, release.Message}
	}
	return all
}

// changes returns what to announce, failures first, and what will then have
// been announced. What is still on its way has neither failed nor recovered.
func changes(before announced, now map[string]subject) (lines []string, after announced) {
	after = announced{}
	for _, name := range slices.Sorted(maps.Keys(now)) {
		if s := now[name]; s.health == status.Failing {
			after[name] = s.state
			if before[name] != s.state {
				lines = append(lines, fmt.Sprintf("%s: %s: %s", strings.ToUpper(s.state), name, s.message))
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		switch s, exists := now[name]; {
		case !exists:
			lines = append(lines, "REMOVED: "+name)
		case s.health == status.Progressing:
			after[name] = before[name]
		case s.health == status.Healthy && (s.state == "ready" || s.state == "drifted"):
			lines = append(lines, "RECOVERED: "+name)
		case s.health == status.Healthy:
			lines = append(lines, strings.ToUpper(s.state)+": "+name)
		}
	}
	return lines, after
}

// escapeMarkup keeps users' text from becoming a link or calling a whole channel.
var escapeMarkup = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@\u200b", "](", "]\u200b(")

func message(sender string, lines []string) string {
	text := []string{shortened("Keelson on "+sender, maxHeading)}
	more := ""
	if len(lines) > maxLines {
		more = fmt.Sprintf("\nand %d more; see keelson status", len(lines)-maxLines)
		lines = lines[:maxLines]
	}
	room := maxMessage - len(text[0]) - len(more)
	for i, line := range lines {
		line = shortened(line, room/(len(lines)-i)-1)
		room -= len(line) + 1
		text = append(text, line)
	}
	return strings.Join(text, "\n") + more
}

// shortened escapes a line, and cuts its middle out if need be: the subject comes first, and the cause often last.
func shortened(line string, limit int) string {
	line = screen.Printable(strings.ReplaceAll(line, "\n", " "))
	escaped := escapeMarkup.Replace(line)
	runes := []rune(line)
	for keep := min(len(runes), limit); len(escaped) > limit && keep > 0; {
		keep = min(keep-1, keep*limit/len(escaped))
		tail := keep / 3
		escaped = escapeMarkup.Replace(string(runes[:keep-tail]) + "..." + string(runes[len(runes)-tail:]))
	}
	return escaped
}
