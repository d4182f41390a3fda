package queue

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/slots"
)

// slowServer answers each request after 40 seconds of the test's clock.
type slowServer struct{}

func (slowServer) RoundTrip(*http.Request) (*http.Response, error) {
	time.Sleep(40 * time.Second)
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("{}"))}, nil
}

// requestFor keeps a slow API server busy for a time.
func requestFor(ctx context.Context, t *testing.T, span time.Duration) {
	client := kube.Deferred(func() (*rest.Config, error) {
		return &rest.Config{Host: "http://127.0.0.1:1", Transport: slowServer{}}, nil
	})
	for began := time.Now(); time.Since(began) < span; {
		if _, err := client.Do(ctx, kube.Request{Method: http.MethodGet, Path: "/version"}); err != nil {
			t.Error(err)
			return
		}
	}
}

// In each row a reconcile does some sound work, and then blocks with no regard for its context.
func TestOnlyAHungReconcileStalls(t *testing.T) {
	const long = 2 * time.Hour
	for _, row := range []struct {
		name string
		work func(context.Context, *testing.T)
		// hangsAt is when the sound work is over.
		hangsAt time.Duration
	}{
		{"it hangs at once", func(context.Context, *testing.T) {}, 0},
		{"it yields with no deadline", func(ctx context.Context, _ *testing.T) { slots.Yield(ctx) }, 0},
		{"a long hook ends before its deadline", func(ctx context.Context, _ *testing.T) {
			ctx, cancel := context.WithTimeout(ctx, 10*long)
			defer cancel()
			slots.Yield(ctx)
			time.Sleep(long)
		}, long},
		{"a wait overruns its deadline", func(ctx context.Context, t *testing.T) {
			ctx, cancel := context.WithTimeout(ctx, long)
			t.Cleanup(cancel)
			slots.Yield(ctx)
		}, long},
		{"a request during a wait doesn't end the wait", func(ctx context.Context, t *testing.T) {
			ctx, cancel := context.WithTimeout(ctx, long)
			defer cancel()
			slots.Yield(ctx)
			requestFor(ctx, t, time.Second)
			<-ctx.Done()
		}, long},
		{"a long wait keeps its slot", func(ctx context.Context, _ *testing.T) {
			defer slots.Waiting(ctx)()
			time.Sleep(long)
		}, long},
		{"many objects go to a slow API server", func(ctx context.Context, t *testing.T) {
			requestFor(ctx, t, long)
		}, long},
	} {
		t.Run(row.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				release := make(chan struct{})
				q := start(t, func(ctx context.Context, key, _ int) Next {
					if key == 0 {
						row.work(ctx, t)
						<-release
					}
					return Next{}
				})
				began := time.Now()
				q.Add(0)
				for !q.Stalled(2*time.Minute) && time.Since(began) < 2*long {
					q.Add(1) // Other keys that get on must not hide the one that hangs.
					time.Sleep(time.Minute)
				}
				if got, want := time.Since(began), row.hangsAt+hungAfter+time.Minute; got != want {
					t.Errorf("stalled after %s, want %s", got, want)
				}
				close(release)
				synctest.Wait()
				if q.Stalled(2 * time.Minute) {
					t.Error("still stalled after the reconcile has ended")
				}
			})
		})
	}
}
