package release

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	helm "helm.sh/helm/v3/pkg/release"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"keelson.io/keelson/apply/kube"
)

// Target is where a release is, and how it is stored.
type Target struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	// Driver is "configmap", or else Secrets are used.
	Driver string `json:"driver,omitempty"`
}

// Key names the release.
func (t Target) Key() kube.Key { return kube.Key{Namespace: t.Namespace, Name: t.Name} }

// Records selects the metadata of every release's records under the target's driver.
func (t Target) Records() kube.Selection {
	selection := kube.Selection{Resource: kube.Secrets, Labels: "owner=helm", Detail: kube.MetadataOnly}
	if t.Driver == "configmap" {
		selection.Resource = kube.ConfigMaps
	}
	return selection
}

// Store is one release's records in Helm's own storage. Helm's driver takes no context, overwrites
// a concurrent writer, decodes every revision to list a history, and drops fields that it doesn't know.
type Store struct {
	Client *kube.Client
	Target
	// Wrote, if set, is told of each record as the server returned it.
	Wrote func(*kube.Object)
}

// OwnRecords is Records for the target's release alone.
func (t Target) OwnRecords() kube.Selection {
	selection := t.Records()
	selection.Namespace = t.Namespace
	selection.Labels += ",name=" + t.Name
	return selection
}

func recordName(release string, revision int) string {
	return "sh.helm.release.v1." + release + ".v" + strconv.Itoa(revision)
}

// History lists the revisions as they are now, and decodes none.
func (s *Store) History(ctx context.Context) (History, error) {
	var history History
	err := s.Client.Each(ctx, s.OwnRecords(), func(o *kube.Object) error {
		if r, ok := RevisionOf(o); ok {
			history = append(history, r)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the release's revisions: %w", err)
	}
	history.Sort()
	return history, nil
}

// CorruptError is a record that can't be decoded.
type CorruptError struct {
	Revision int
	Why      error
}

func (e *CorruptError) Error() string {
	return fmt.Sprintf("the record of revision %d is damaged: %v", e.Revision, e.Why)
}

// ErrRaced means that someone else changed the release meanwhile: look again.
var ErrRaced = errors.New("someone else changed the release at the same time")

// releaseKey is where Helm keeps the encoded release in a Secret or a ConfigMap.
const releaseKey = "release"

// wrap puts an encoded release in the object that the driver stores.
func (s *Store) wrap(meta metav1.ObjectMeta, text string) metav1.Object {
	if s.Records().Resource == kube.ConfigMaps {
		return &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{releaseKey: text}}
	}
	return &corev1.Secret{ObjectMeta: meta, Type: "helm.sh/release.v1", Data: map[string][]byte{releaseKey: []byte(text)}}
}

// unwrap is the inverse of wrap.
func (s *Store) unwrap(o *kube.Object) (string, error) {
	if s.Records().Resource == kube.ConfigMaps {
		var configMap corev1.ConfigMap
		err := unmarshalLarge(o.JSON, &configMap)
		return configMap.Data[releaseKey], err
	}
	var secret corev1.Secret
	err := unmarshalLarge(o.JSON, &secret)
	return string(secret.Data[releaseKey]), err
}

func (s *Store) load(ctx context.Context, number int) (*record, error) {
	resource := s.Records().Resource
	o, err := s.Client.Get(ctx, resource, s.Namespace, recordName(s.Name, number), kube.Whole)
	if err != nil {
		return nil, fmt.Errorf("read revision %d: %w", number, err)
	}
	if o == nil {
		return nil, ErrRaced
	}
	text, err := s.unwrap(o)
	if err != nil {
		return nil, err
	}
	r, err := decodeRecord(text)
	if err != nil {
		return nil, &CorruptError{Revision: number, Why: err}
	}
	r.Revision, _ = RevisionOf(o)
	r.labels = o.Labels
	return r, nil
}

// save creates the record, or replaces the version of it that was read.
func (s *Store) save(ctx context.Context, r *record, status helm.Status, description string) error {
	r.Status, r.info.Status, r.info.Description = status, status, description
	text, err := r.encode()
	if err != nil {
		return err
	}
	return s.saveEncoded(ctx, r, text)
}

func (s *Store) saveEncoded(ctx context.Context, r *record, text string) error {
	meta := metav1.ObjectMeta{Name: recordName(s.Name, r.Number), ResourceVersion: r.Version,
		Labels: map[string]string{}, Annotations: map[string]string{}}
	maps.Copy(meta.Labels, r.labels)
	maps.Copy(meta.Labels, map[string]string{"owner": "helm", "name": s.Name, "version": strconv.Itoa(r.Number),
		"status": r.Status.String(), "modifiedAt": strconv.FormatInt(s.Client.Now().Unix(), 10)})
	for mark, value := range map[string]string{inputsMark: r.Inputs, writerMark: r.Writer, ownerMark: r.Owner, actionMark: string(r.Action)} {
		if value != "" {
			meta.Annotations[mark] = value
		}
	}
	for mark, set := range map[string]bool{transientMark: r.Passing, unreadyMark: r.Unready, manualMark: r.Manual} {
		if set {
			meta.Annotations[mark] = "true"
		}
	}
	resource := s.Records().Resource
	stored := s.wrap(meta, text)

	var result *kube.Object
	var err error
	if r.Version == "" {
		result, err = s.Client.Create(ctx, resource, s.Namespace, stored, kube.MetadataOnly)
	} else {
		result, err = s.Client.Update(ctx, resource, s.Namespace, meta.Name, stored, kube.MetadataOnly)
	}
	if err != nil {
		return fmt.Errorf("record revision %d: %w", r.Number, err)
	}
	r.Version = result.ResourceVersion
	if s.Wrote != nil {
		s.Wrote(result)
	}
	return nil
}

// remove deletes records a few at a time, so that thousands hold up nobody.
func (s *Store) remove(ctx context.Context, revisions []Revision) error {
	selection := s.OwnRecords()
	if len(revisions) <= 2 {
		for _, r := range revisions {
			if err := s.Client.Delete(ctx, selection.Resource, s.Namespace, recordName(s.Name, r.Number), metav1.DeleteOptions{}); err != nil {
				return fmt.Errorf("delete the record of revision %d: %w", r.Number, err)
			}
		}
		return nil
	}
	for chunk := range slices.Chunk(revisions, 50) {
		numbers := make([]string, len(chunk))
		for i, r := range chunk {
			numbers[i] = strconv.Itoa(r.Number)
		}
		some := selection
		some.Labels += ",version in (" + strings.Join(numbers, ",") + ")"
		if err := s.Client.DeleteAll(ctx, some); err != nil {
			return fmt.Errorf("delete old revisions: %w", err)
		}
	}
	return nil
}

// Tidy caps the history at keep revisions and leaves one of them deployed.
func (s *Store) Tidy(ctx context.Context, history History, keep int) error {
	surplus, stale := history.untidy(keep)
	for _, revision := range stale {
		r, err := s.load(ctx, revision.Number)
		var corrupt *CorruptError
		switch {
		case errors.As(err, &corrupt):
			err = s.relabel(ctx, revision, helm.StatusSuperseded)
		case err == nil && r.Deployed():
			err = s.save(ctx, r, helm.StatusSuperseded, r.info.Description)
		}
		if err != nil {
			return err
		}
	}
	return s.remove(ctx, surplus)
}

// relabel changes the status of a record whose content can't be rewritten.
func (s *Store) relabel(ctx context.Context, r Revision, status helm.Status) error {
	patch := map[string]metav1.ObjectMeta{"metadata": {ResourceVersion: r.Version, Labels: map[string]string{"status": status.String()}}}
	path := s.Records().Resource.Path(s.Namespace, recordName(s.Name, r.Number))
	result, err := s.Client.Patch(ctx, path, types.MergePatchType, patch, kube.MetadataOnly)
	if err == nil && s.Wrote != nil {
		s.Wrote(result)
	}
	return err
}

// Purge deletes every record of the release, the newest last.
func (s *Store) Purge(ctx context.Context) error {
	history, err := s.History(ctx)
	if err != nil || len(history) == 0 {
		return err
	}
	if err := s.remove(ctx, history[:len(history)-1]); err != nil {
		return err
	}
	return s.remove(ctx, history[len(history)-1:])
}
