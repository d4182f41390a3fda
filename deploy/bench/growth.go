package main

import (
	"fmt"
	"strings"
	"time"
)

// figure is a time or an amount of memory that must not outgrow its load.
type figure struct {
	name, text string
	value      float64
}

func timeFigure(name string, s series) figure { return figure{name, s.seconds(), s.median()} }

func memoryFigure(name string, bytes float64) figure {
	return figure{name, fmt.Sprintf("%.0f MB", bytes/megabyte), bytes}
}

func once(d time.Duration) series { return series{d.Seconds()} }

// growth measures a load at its size and at ten times that, each on a control plane of its own.
func growth(work string, measure func(s *instance, times int) []figure) func(*bench) {
	return func(b *bench) {
		var figures [2][]figure
		for i, times := range []int{1, 10} {
			own := &bench{ctx: b.ctx, options: b.options}
			check(own.attempt(func(own *bench) {
				own.start()
				figures[i] = measure(own.newInstance(), times)
			}))
		}
		var texts []string
		met := true
		for i, small := range figures[0] {
			large := figures[1][i]
			met = met && large.value <= 12*small.value
			texts = append(texts, fmt.Sprintf("%s %.1f× (%s)", large.name, large.value/small.value, large.text))
		}
		row(work, "time and memory grow at most 12×", met, "%s", strings.Join(texts, "; "))
	}
}

func (s *instance) syncFigures() []figure {
	cold, again := s.sync(), s.sync()
	return []figure{timeFigure("time", once(cold.took)), timeFigure("restart", once(again.took)), memoryFigure("peak", cold.peak)}
}

func growLatency(s *instance, times int) []figure {
	daemon, edit := s.editor(1000 * times)
	var took series
	for i := range 30 {
		took.add(edit(fmt.Sprint("v", i)))
	}
	return []figure{timeFigure("time", took), memoryFigure("resident", daemon.resident())}
}

func growCharts(s *instance, times int) []figure {
	s.smallChart()
	s.writeHelmCharts(100 * times)
	return s.syncFigures()
}

func growLargeChart(s *instance, times int) []figure {
	s.largeChart(times)
	s.writeHelmChart("app", "large", "install")
	install := s.sync()
	s.sleep(time.Duration(times) * digestTime)
	s.writeHelmChart("app", "large", "upgrade")
	upgrade := s.sync()
	return []figure{
		timeFigure("install", once(install.took)), timeFigure("upgrade", once(upgrade.took)),
		memoryFigure("peak", max(install.peak, upgrade.peak)),
	}
}

func growObjects(s *instance, times int) []figure {
	s.writeObjects(500*times, 10)
	return s.syncFigures()
}

func growMemory(s *instance, times int) []figure {
	s.smallChart()
	s.newInstance().createSecrets(20_000 * times)
	daemon := s.settle(500*times, 500*times)
	return []figure{memoryFigure("resident", daemon.resident()), memoryFigure("peak", float64(daemon.peak.Load()))}
}

// growChange measures the prunes that must each wait for all the rest of their change.
func growChange(s *instance, times int) []figure {
	n := 100 * times
	s.smallChart()
	s.writeHelmCharts(n)
	s.writeObjects(n, 10)
	s.sync()
	s.pack("small", map[string]string{"all.yaml": strings.ReplaceAll(settings+deployment, "NAME", "{{ .Release.Name }}")})
	s.writeObjects(n, 9)
	used := s.sync()
	left := len(s.list("/api/v1/namespaces/"+s.name+"/configmaps")) + len(s.list("/api/v1/namespaces/"+s.name+"/serviceaccounts"))
	if left != 10*n {
		check(fmt.Errorf("%d ConfigMaps and ServiceAccounts are left, want %d", left, 10*n))
	}
	return []figure{timeFigure("time", once(used.took)), timeFigure("CPU", once(used.cpu)), memoryFigure("peak", used.peak)}
}

func growIndex(s *instance, times int) []figure {
	s.writeRepoChart(s.serveRepo(25 * times))
	used := s.sync()
	return []figure{timeFigure("time", once(used.took)), memoryFigure("peak", used.peak)}
}

func growGit(s *instance, times int) []figure {
	c := s.commitAmong(10_000 * times)
	return []figure{timeFigure("CPU of the first sync", c.first), timeFigure("of a commit", c.cpu), memoryFigure("resident", c.resident)}
}
