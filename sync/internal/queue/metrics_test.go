package queue

import (
	"context"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

func TestMetricsFollowTheReconciles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := New(2, func(_ context.Context, key int) Next {
			time.Sleep(500 * time.Millisecond)
			return Next{}.And(Next{Failed: key == 0})
		})
		registry := prometheus.NewPedanticRegistry()
		if err := q.RegisterMetrics(registry, "files"); err != nil {
			t.Fatal(err)
		}
		expect := func(when string, want map[string]float64) {
			t.Helper()
			synctest.Wait()
			if got := gather(t, registry); !maps.Equal(got, want) {
				t.Errorf("%s: got %v, want %v", when, got, want)
			}
		}
		for _, key := range []int{0, 1, 2, 3, 4, 4} {
			q.Add(key)
		}
		expect("before Run", map[string]float64{"depth": 5, "errors": 0, "count": 0, "seconds": 0})
		go q.Run(t.Context())
		expect("with two running", map[string]float64{"depth": 3, "errors": 0, "count": 0, "seconds": 0})
		time.Sleep(time.Minute)
		expect("at the end", map[string]float64{"depth": 0, "errors": 1, "count": 5, "seconds": 2.5})
		if !q.Idle() {
			t.Error("a failure with no retry keeps the queue busy")
		}
	})
}

func gather(t *testing.T, registry prometheus.Gatherer) map[string]float64 {
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	values := map[string]float64{}
	for _, family := range families {
		metric := family.GetMetric()[0]
		switch family.GetName() {
		case "keelson_queue_depth":
			values["depth"] = metric.GetGauge().GetValue()
		case "keelson_reconcile_errors_total":
			values["errors"] = metric.GetCounter().GetValue()
		case "keelson_reconcile_duration_seconds":
			values["count"] = float64(metric.GetHistogram().GetSampleCount())
			values["seconds"] = metric.GetHistogram().GetSampleSum()
		}
	}
	return values
}
