package adopt

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/release"
)

func TestAnUnreadableHelmChartStopsOnlyItsOwnAdoption(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"items": [
			{"metadata": {"namespace": "web", "name": "sound"}, "spec": {"chart": "a"}},
			{"metadata": {"namespace": "web", "name": "odd"}, "spec": {"set": {"size": 99999999999}, "targetNamespace": "shop"}}
		]}`)
	}))
	defer server.Close()
	client, err := kube.New(func() (*rest.Config, error) { return &rest.Config{Host: server.URL}, nil })
	if err != nil {
		t.Fatal(err)
	}
	adopter := Adopter{Client: client}
	all, err := adopter.Charts(t.Context())
	if err != nil || len(all) != 2 {
		t.Fatalf("got %d HelmCharts and %v", len(all), err)
	}
	if err := adopter.refusal(all[1]); err != nil {
		t.Errorf("the sound one is refused: %v", err)
	}
	_, err = adopter.Describe(t.Context(), release.Target{Namespace: "shop", Name: "odd"}, Origin{}, false)
	if err == nil || !strings.Contains(err.Error(), "belongs to HelmChart web/odd") {
		t.Errorf("got %v", err)
	}
	if err := adopter.TakeOver(t.Context(), all[0]); err == nil || !strings.Contains(err.Error(), "its spec can't be read") {
		t.Errorf("got %v", err)
	}
}
