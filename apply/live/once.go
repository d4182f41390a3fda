package live

import (
	"context"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

// Check reads one object and judges it as a Tracker would, for a caller that
// watches nothing. The client's kinds must be known.
func Check(ctx context.Context, client *kube.Client, ref object.Ref) (health Health, exists bool, err error) {
	resource, err := client.Kinds.Preferred(ref.Group, ref.Kind)
	if err != nil {
		return Health{}, false, err
	}
	o, err := client.Get(ctx, resource, ref.Namespace, ref.Name, object.Detail(resource))
	if err != nil || o == nil {
		return Health{}, false, err
	}
	health = healthOf(resource, o)
	if w := workloadOf(resource, o, health); w != (workload{}) {
		if cause := readPodCause(ctx, client, w); cause != "" {
			return Health{Failing, cause}, true, nil
		}
	}
	once := Tracker{client: client}
	return once.HealthOf(ctx, ref, Seen{Health: health}), true, nil
}
