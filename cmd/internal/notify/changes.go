package notify

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.io/keelson/sync/status"
)

// A message stays within what chat services show whole.
const (
	maxLines      = 10
	maxLineLength = 350
)

// announced maps what was last announced as failing to its state then.
type announced map[string]string

// subject is a source, a file or a release.
type subject struct {
	health         status.Health
	state, message string
}

func subjectsOf(r *status.Report) map[string]subject {
	all := map[string]subject{}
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
		all["HelmChart "+release.Name] = subject{release.Health, release.Label, release.Message}
	}
	return all
}

// changes returns what to announce, failures first, and what will then have
// been announced. What is still on its way has neither failed nor recovered.
func changes(before announced, r *status.Report) (lines []string, after announced) {
	now := subjectsOf(r)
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
var escapeMarkup = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@\u200b", "](", "]\u200b(", "\n", " ", "\r", " ")

func message(sender string, lines []string) string {
	text := []string{escapeMarkup.Replace("Keelson on " + sender)}
	for _, line := range lines[:min(len(lines), maxLines)] {
		if runes := []rune(line); len(runes) > maxLineLength {
			line = string(runes[:maxLineLength]) + "..."
		}
		text = append(text, escapeMarkup.Replace(line))
	}
	if len(lines) > maxLines {
		text = append(text, fmt.Sprintf("and %d more; see keelson status", len(lines)-maxLines))
	}
	return strings.Join(text, "\n")
}
