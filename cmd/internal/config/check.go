package config

import (
	"fmt"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
)

// rules say what is wrong with a value that has the right type, in words that
// follow the setting's name, or "".
var rules = map[string]func(value string) string{
	"instance":         dnsLabel,
	"system-namespace": dnsLabel,
	"listen":           address,
	"status-listen":    address,
	"ready-within":     atLeast(0),
	"lease-duration":   atLeast(3 * time.Second),
	"keep-deleted":     atLeast(0),
	"prune-delay":      atLeast(0),
	"timeout":          atLeast(time.Millisecond),
	"render-timeout":   atLeast(time.Millisecond),
	"git-timeout":      atLeast(time.Millisecond),
	"git-interval":     atLeast(time.Millisecond),
	"git-heartbeat":    atLeast(time.Millisecond),
	"disable":          disabled,
}

// Choices lists the values of a flag that takes one of a few.
var Choices = map[string][]string{
	"drift":        {"correct", "warn", "off"},
	"claim-charts": {"auto", "always", "never"},
	"helm-mode":    {"daemon", "job"},
}

// checkValues looks at the settings that were given.
func checkValues(flags *pflag.FlagSet, from origins) (errs []error) {
	flags.VisitAll(func(f *pflag.Flag) {
		rule := rules[f.Name]
		if choices := Choices[f.Name]; choices != nil {
			rule = oneOf(choices)
		}
		if rule == nil || from[f.Name] == "" {
			return
		}
		values := []string{f.Value.String()}
		if list, ok := f.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			if wrong := rule(value); wrong != "" {
				errs = append(errs, fmt.Errorf("%s %s", from.of(f.Name), wrong))
			}
		}
	})
	return errs
}

func (s *Settings) check(flags *pflag.FlagSet) []error {
	errs := checkValues(flags, s.origins)
	if s.TLSCertFile != "" && s.TLSKeyFile == "" {
		errs = append(errs, fmt.Errorf("%s needs its key; set tls-key-file too", s.origins.of("tls-cert-file")))
	}
	if s.TLSKeyFile != "" && s.TLSCertFile == "" {
		errs = append(errs, fmt.Errorf("%s needs its certificate; set tls-cert-file too", s.origins.of("tls-key-file")))
	}
	return errs
}

func oneOf(choices []string) func(string) string {
	return func(value string) string {
		if value == "" || slices.Contains(choices, value) {
			return ""
		}
		return fmt.Sprintf("is %q; use one of %s", value, strings.Join(choices, ", "))
	}
}

func dnsLabel(value string) string {
	if len(validation.IsDNS1123Label(value)) == 0 {
		return ""
	}
	return fmt.Sprintf("is %q; use up to 63 lower-case letters, digits and hyphens", value)
}

func address(value string) string {
	if _, err := strconv.ParseUint(value, 10, 16); err == nil {
		return fmt.Sprintf("is %q; write 127.0.0.1:%s for this host alone, or :%[2]s for every address", value, value)
	}
	_, port, err := net.SplitHostPort(value)
	if _, notPort := strconv.ParseUint(port, 10, 16); value == "" || err == nil && notPort == nil {
		return ""
	}
	return "is no address; write host:port, as in 127.0.0.1:8443"
}

func atLeast(least time.Duration) func(string) string {
	return func(value string) string {
		if d, err := time.ParseDuration(value); err == nil && d >= least {
			return ""
		}
		return fmt.Sprintf("is %s; it must be %s or more", value, least)
	}
}

// disabled catches the items that would match no file, silently.
func disabled(item string) string {
	switch extension := path.Ext(item); {
	case item == "helm" || item == "helm-controller":
		return fmt.Sprintf("lists %q, but it deletes the objects of files and turns off no feature; "+
			"to leave HelmCharts to another controller set claim-charts: never, and for a file or folder of that name write %s/",
			item, item)
	case slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(extension)):
		return fmt.Sprintf("lists %q, but files go by their name without folder and extension; write %s", item,
			strings.TrimSuffix(path.Base(item), extension))
	}
	return ""
}
