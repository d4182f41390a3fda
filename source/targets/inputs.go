package targets

import (
	"fmt"
	"strings"
)

// Recording gives the view, which then tells used of each placeholder whose value it looks up.
func (v *View) Recording(used func(name string)) *View {
	recording := *v
	recording.used = used
	return &recording
}

func (v *View) lookUp(name string) (value string, set bool) {
	if v.used != nil {
		v.used(name)
	}
	value, set = v.values[name]
	return value, set
}

// Selection is the same for two views of one Config that differ at most in the values of
// their placeholders, as far as these files go. The files are sorted.
func (v *View) Selection(files []string) string {
	text := fmt.Sprintf("%q %q %q", v.mine.matching(files), v.suspended.matching(files), v.approved)
	for _, r := range v.retries {
		text += fmt.Sprintf(" %q %q", r.patterns.matching(files), r.token)
	}
	for _, g := range v.groups {
		if g.from != "" {
			text += fmt.Sprintf(" %q", g.from)
		}
	}
	return text
}

// Values is the same for two views of one Config that fill in these placeholders alike, or fail to alike.
func (v *View) Values(names []string) string {
	var text strings.Builder
	for _, name := range names {
		switch value, set := v.values[name]; {
		case v.unknown != nil && strings.HasPrefix(name, "vars."):
			fmt.Fprintln(&text, v.unknown, v.secret[name])
		case set:
			fmt.Fprintf(&text, "%q %v\n", value, v.secret[name])
		default:
			fmt.Fprintln(&text, v.unset(name))
		}
	}
	return text.String()
}
