// Bench measures Keelson beside its peers on a throwaway control plane, and
// prints a table of ratios. It reads /proc, so it needs Linux.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

type scenario struct {
	name string
	run  func(*bench)
}

var scenarios = []scenario{
	{"latency", benchLatency}, {"upgrade", benchUpgrade}, {"charts", benchCharts}, {"large", benchLargeChart},
	{"objects", benchObjects}, {"memory", benchMemory}, {"index", benchIndex}, {"git", benchGit}, {"size", benchSize},
	{"document", benchDocument}, {"build", benchBuild}, {"check", benchCheck},
	{"latency10", growth("a file saved among 1,000 → 10,000", growLatency)},
	{"charts10", growth("100 → 1,000 small charts", growCharts)},
	{"large10", growth("a chart of 50 → 500 objects and 25 → 250 CRDs", growLargeChart)},
	{"objects10", growth("5,000 → 50,000 objects", growObjects)},
	{"memory10", growth("500 → 5,000 releases, with objects and foreign Secrets to match", growMemory)},
	{"change10", growth("one change to 100 → 1,000 releases and as many files, each of which drops an object", growChange)},
	{"index10", growth("an index of 25 → 250 MB", growIndex)},
	{"git10", growth("a one-file commit among 10,000 → 100,000", growGit)},
}

// realScenarios need a folder of charts.
var realScenarios = []scenario{{"real", benchRealCharts}, {"edit", benchRealEdits}, {"small", benchSmallServer}}

// options are the flags that every scenario follows.
type options struct {
	keelson, charts, confinement string
	rounds                       int
	peers                        bool
}

func main() {
	var o options
	flag.StringVar(&o.keelson, "keelson", "bin/keelson", "the program to measure")
	flag.StringVar(&o.charts, "charts", "", "a folder of chart tarballs, each with a NAME.values.yaml if it needs values")
	flag.StringVar(&o.confinement, "confine", defaultConfinement, "a command that runs its arguments with 192 MB and a quarter of a core")
	flag.IntVar(&o.rounds, "rounds", 3, "how often each long comparison is repeated")
	flag.BoolVar(&o.peers, "peers", true, "also run helm and kubectl in the long comparisons")
	only := flag.String("only", "", "scenarios to run, with commas (default: all)")
	flag.Parse()
	if err := run(o, *only); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(o options, only string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	o.keelson, err = filepath.Abs(o.keelson)
	if err != nil {
		return err
	}
	known := scenarios
	if o.charts != "" {
		known = slices.Concat(realScenarios, scenarios)
	}
	chosen := known
	if only != "" {
		chosen = nil
		for name := range strings.SplitSeq(only, ",") {
			at := slices.IndexFunc(known, func(s scenario) bool { return s.name == name })
			if at < 0 {
				return fmt.Errorf("there is no scenario %q, or it needs -charts", name)
			}
			chosen = append(chosen, known[at])
		}
	}
	fmt.Println("| work | goal | measured | met |\n|---|---|---|---|")
	for _, s := range chosen {
		b := &bench{ctx: ctx, options: o}
		if err := b.attempt(s.run); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}
