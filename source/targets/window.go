package targets

import (
	"strings"
	"time"
	_ "time/tzdata" // Small hosts and images often have no zone files.

	"go.yaml.in/yaml/v3"
)

// Window is a weekly time during which a cluster may take a new commit.
type Window struct {
	// Hotfixes lets a hotfix through while the window is shut.
	Hotfixes bool

	audience audience
	days     [7]bool
	from, to int // minutes after local midnight; to <= from ends the next day
	zone     *time.Location
}

// Windows gives the windows of a cluster. With none, it may always change.
func (c *Config) Windows(name string, own map[string]string) []Window {
	if c == nil {
		return nil
	}
	set := c.Labels(name, own)
	var windows []Window
	for _, w := range c.windows {
		if w.audience.has(name, set) {
			windows = append(windows, w)
		}
	}
	return windows
}

// Next gives now if the window is open, else the time at which it next opens.
func (w Window) Next(now time.Time) time.Time {
	year, month, today := now.In(w.zone).Date()
	// Two weeks, since a change of clocks can swallow one short window whole.
	for day := today - 1; day <= today+14; day++ {
		if !w.days[time.Date(year, month, day, 12, 0, 0, 0, time.UTC).Weekday()] {
			continue
		}
		lastDay := day
		if w.to <= w.from {
			lastDay++
		}
		opens := time.Date(year, month, day, 0, w.from, 0, 0, w.zone)
		shuts := time.Date(year, month, lastDay, 0, w.to, 0, 0, w.zone)
		if !shuts.After(opens) || !shuts.After(now) {
			continue
		}
		if opens.After(now) {
			return opens
		}
		return now
	}
	return now.AddDate(0, 0, 14)
}

func (r *reader) window(n *yaml.Node) Window {
	var w Window
	r.mapping(n, r.withAudience(&w.audience, fields{
		"from":     r.clock(&w.from),
		"to":       r.clock(&w.to),
		"hotfixes": r.boolean(&w.Hotfixes),
		"days":     r.scalars(func(n *yaml.Node) { r.days(n, &w.days) }),
		"timeZone": r.scalar(func(n *yaml.Node) {
			var err error
			w.zone, err = time.LoadLocation(n.Value)
			if err != nil || n.Value == "" {
				r.fail(n, "use a name like Europe/Berlin, UTC or Local", "unknown time zone %q", n.Value)
			}
		}),
	}), "from", "to", "timeZone")
	if w.days == [7]bool{} {
		w.days = [7]bool{true, true, true, true, true, true, true}
	}
	return w
}

func (r *reader) clock(into *int) func(*yaml.Node) {
	return r.scalar(func(n *yaml.Node) {
		if n.Value == "24:00" {
			*into = 24 * 60
			return
		}
		t, err := time.Parse("15:04", n.Value)
		if err != nil {
			r.fail(n, "write it like 06:30 or 22:00", "%q is not a time of day", n.Value)
		}
		*into = t.Hour()*60 + t.Minute()
	})
}

// days reads a day, or a range such as Mon-Fri.
func (r *reader) days(n *yaml.Node, into *[7]bool) {
	from, to, isRange := strings.Cut(n.Value, "-")
	if !isRange {
		to = from
	}
	first, last := weekday(from), weekday(to)
	if first < 0 || last < 0 {
		r.fail(n, "write it like Sat or Mon-Fri", "%q is not a day", n.Value)
		return
	}
	for day := first; day != last; day = (day + 1) % 7 {
		into[day] = true
	}
	into[last] = true
}

func weekday(name string) int {
	for day := range 7 {
		if full := time.Weekday(day).String(); strings.EqualFold(name, full) || strings.EqualFold(name, full[:3]) {
			return day
		}
	}
	return -1
}
