// Package notify calls a webhook when something fails and when it recovers.
//
// What has been announced is kept in a ConfigMap, so that neither a restart
// nor a new leader says it again. A message is sent before it is recorded: a
// crash in between repeats one, and never loses one.
package notify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/status"
)

const (
	// debounce lets a burst of changes make one message.
	debounce     = time.Second
	longestPause = 5 * time.Minute
)

// Options configure a Notifier.
type Options struct {
	URLFile string
	// Sender names the cluster in each message.
	Sender string
	Client *kube.Client
	// ConfigMap holds what has been announced.
	ConfigMap kube.Key
	// Report gives nil while the cluster's state is not known.
	Report func() *status.Report
	Log    zerolog.Logger
}

// Notifier announces changes.
type Notifier struct {
	options Options
	calls   *prometheus.CounterVec
}

// New checks the URL, and calls nothing.
func New(o Options) (*Notifier, error) {
	_, err := readURL(o.URLFile)
	calls := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "keelson_notifications_total",
		Help: "Calls of the webhook.",
	}, []string{"result"})
	// Both series start at 0, so that an alert sees the first failure as an increase.
	calls.WithLabelValues("sent")
	calls.WithLabelValues("failed")
	return &Notifier{options: o, calls: calls}, err
}

// Metrics counts the calls of the webhook.
func (n *Notifier) Metrics() prometheus.Collector { return n.calls }

// term is what one turn as the leader knows.
type term struct {
	// announced and stored are nil until the ConfigMap has been read.
	announced, stored announced
	pace              time.Duration
	onsets            onsets
	// due is how soon to look again even if nothing changes, or 0.
	due time.Duration
}

// Run announces changes until ctx ends. Only the leader may call it. Each try
// starts from what is so by then, so there is no queue to grow or go stale.
func (n *Notifier) Run(ctx context.Context, changed <-chan struct{}) {
	t := term{onsets: onsets{}}
	logged := ""
	for pause := debounce; kube.Sleep(ctx, max(pause, t.pace)) == nil; {
		err := n.step(ctx, &t)
		switch {
		case ctx.Err() != nil:
		case err != nil:
			pause = min(2*pause, longestPause)
			if err.Error() != logged {
				logged = err.Error()
				n.options.Log.Warn().Msg("notifications are delayed, and will be tried again: " + logged)
			}
		default:
			if logged != "" {
				n.options.Log.Info().Msg("notifications are up to date again")
			}
			logged, pause = "", debounce
			var due <-chan time.Time
			if t.due > 0 {
				due = time.After(t.due - debounce)
			}
			select {
			case <-changed:
			case <-due:
			case <-ctx.Done():
			}
		}
	}
}

func (n *Notifier) step(ctx context.Context, t *term) (err error) {
	if t.announced == nil {
		t.stored, err = n.load(ctx)
		if err != nil {
			return fmt.Errorf("read ConfigMap %s: %w", n.options.ConfigMap, err)
		}
		t.announced = t.stored
	}
	var report *status.Report
	t.pace = api.Pace(func() { report = n.options.Report() })
	if report == nil {
		t.due = debounce
		return nil
	}
	subjects := subjectsOf(report)
	t.due = t.onsets.holdBack(subjects, time.Now())
	if lines, after := changes(t.announced, subjects); len(lines) > 0 {
		if err := n.send(ctx, lines); err != nil {
			return err
		}
		t.announced = after
	}
	if maps.Equal(t.announced, t.stored) {
		return nil
	}
	// What was sent is recorded even if the daemon is stopping.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	if err := n.save(ctx, t.announced); err != nil {
		return fmt.Errorf("write ConfigMap %s: %w", n.options.ConfigMap, err)
	}
	t.stored = t.announced
	return nil
}

// send returns an error only if another try may succeed.
func (n *Notifier) send(ctx context.Context, lines []string) error {
	err := post(ctx, n.options.URLFile, message(n.options.Sender, lines), callTimeout)
	if err == nil {
		n.calls.WithLabelValues("sent").Inc()
		return nil
	}
	n.calls.WithLabelValues("failed").Inc()
	if refused, ok := errors.AsType[refusal](err); ok && refused.forGood() {
		n.options.Log.Warn().Msg("a notification was refused, and is not tried again: " + err.Error())
		return nil
	}
	return err
}

// failingKey is the key of the ConfigMap that holds what was announced, as JSON.
const failingKey = "failing"

func (n *Notifier) load(ctx context.Context) (announced, error) {
	o, err := n.options.Client.Get(ctx, kube.ConfigMaps, n.options.ConfigMap.Namespace, n.options.ConfigMap.Name, kube.Whole)
	if err != nil {
		return nil, err
	}
	var m corev1.ConfigMap
	var stored announced
	if o == nil || o.Into(&m) != nil || json.Unmarshal([]byte(m.Data[failingKey]), &stored) != nil || stored == nil {
		return announced{}, nil // At worst, what is failing is announced again.
	}
	return stored, nil
}

func (n *Notifier) save(ctx context.Context, t announced) error {
	data, err := json.Marshal(t)
	if err != nil {
		return err
	}
	key := n.options.ConfigMap
	m := corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: key.Name}, Data: map[string]string{failingKey: string(data)}}
	_, err = n.options.Client.Update(ctx, kube.ConfigMaps, key.Namespace, key.Name, m, kube.MetadataOnly)
	if apierrors.IsNotFound(err) {
		_, err = n.options.Client.Create(ctx, kube.ConfigMaps, key.Namespace, m, kube.MetadataOnly)
	}
	return err
}
