package doctor

import (
	"context"
	"fmt"
	"slices"

	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/status"
)

func (e *checker) checkServers(context.Context) ([]Finding, error) {
	var found []Finding
	if leader := e.report.Leader; leader != nil && (leader.Expired || leader.Server == "") && e.LeaderElect {
		found = append(found, Finding{Severity: Problem, Subject: fmt.Sprintf("Lease %s/%s", e.Namespace, e.Instance),
			Message: "no server leads, so nothing is applied", Fix: "start the daemon on at least one server: systemctl start keelson"})
	}
	for _, d := range e.report.Disagreements {
		f := Finding{Severity: Warning, Subject: d.Path, Message: "servers disagree on this file",
			Fix: "copy the right version to every server"}
		for _, c := range d.Copies {
			f.Details = append(f.Details, c.Describe(d.Applied))
		}
		for _, s := range e.report.Sources {
			if s.Name == d.Source && slices.ContainsFunc(d.Copies, func(c status.Copy) bool {
				return c.Server == s.Server && c.Checksum != d.Applied
			}) {
				f.Fix += fmt.Sprintf("; if %s has gone for good, run kubectl delete %s.%s %s", s.Server, api.Sources.Plural,
					api.Sources.Group, s.Record)
			}
		}
		found = append(found, f)
	}
	var versions, servers []string
	for _, s := range e.report.Sources {
		if line := s.Server + " runs " + s.KeelsonVersion; s.Server != "" && !slices.Contains(servers, line) {
			versions, servers = append(versions, s.KeelsonVersion), append(servers, line)
		}
	}
	if len(versions) > 1 && slices.Min(versions) != slices.Max(versions) {
		found = append(found, Finding{Severity: Warning, Subject: "Keelson", Message: "servers run different versions", Details: servers,
			Fix: "install the same version on every server, and restart it"})
	}
	return found, nil
}
