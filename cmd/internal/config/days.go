package config

import (
	"strconv"
	"strings"
	"time"
)

// days is a flag's duration that can also be given in whole days, as in 7d.
type days time.Duration

func (d *days) String() string { return time.Duration(*d).String() }
func (d *days) Type() string   { return "duration" }

func (d *days) Set(text string) error {
	if count, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		text = strconv.FormatUint(24*count, 10) + "h"
	}
	parsed, err := time.ParseDuration(text)
	*d = days(parsed)
	return err
}
