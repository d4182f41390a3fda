package doctor

import (
	"fmt"
	"regexp"
	"strings"

	"keelson.io/keelson/sync/status"
)

// unreachable opens the text of a kube.UnreachableError.
const unreachable = "can't reach the API server"

var (
	// Keelson's own errors go "cause; next step", and a step starts with one of these.
	nextStep = regexp.MustCompile(`; ((?:add|annotate|change|check|convert|copy|correct|create|delete|did you mean|edit|fill|` +
		`give|indent|install|keep|list|make|move|name|put|raise|remove|rename|` +
		`render|replace|restore|run|save|set|shorten|stop|to|undo|upgrade|use|write) .*)$`)

	forbidden = regexp.MustCompile(`User "([^"]+)" cannot (\w+) resource "([^"]+)" in API group "([^"]*)"(?: in the namespace "([^"]+)")?`)
	webhook   = regexp.MustCompile(`failed calling webhook "([^"]+)"`)
	download  = regexp.MustCompile(`\bfetch (?:https?|oci)://`)
)

// advised makes a finding of an error's text. Its fix is what the API server's
// words call for, else the text's own next step, else otherwise.
func advised(severity Result, subject, text, otherwise string) Finding {
	f := Finding{Severity: severity, Subject: subject, Message: text, Fix: otherwise}
	if m := forbidden.FindStringSubmatch(text); m != nil {
		f.Fix = grant(m[1], m[3], m[4], m[5])
	} else if m := webhook.FindStringSubmatch(text); m != nil {
		f.Fix = "repair the pods behind webhook " + m[1] +
			", or if they have gone for good, delete its entry in kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations"
	} else if m := nextStep.FindStringSubmatchIndex(text); m != nil {
		f.Message, f.Fix = text[:m[0]], text[m[2]:m[3]]
	} else if strings.Contains(text, unreachable) {
		f.Fix = "start the API server, or open the way to that address; Keelson tries again by itself"
	} else if download.MatchString(text) {
		f.Fix = "check the HelmChart's repo, chart and version, and that Keelson's host can reach that address, " +
			"through HTTPS_PROXY if it needs a proxy"
	}
	return f
}

// grant is the commands that let a user manage one resource.
func grant(user, resource, group, namespace string) string {
	resource, sub, _ := strings.Cut(resource, "/")
	name := status.Argument("keelson-" + resource)
	resource = strings.TrimSuffix(strings.TrimSuffix(resource+"."+group, ".")+"/"+sub, "/")
	kubectl, role := "kubectl", "clusterrole"
	if namespace != "" {
		kubectl, role = "kubectl --namespace "+status.Argument(namespace), "role"
	}
	return fmt.Sprintf("%[1]s create %[2]s %[3]s --verb=get,list,watch,create,update,patch,delete --resource=%[4]s && "+
		"%[1]s create %[2]sbinding %[3]s --%[2]s=%[3]s --user=%[5]s",
		kubectl, role, name, status.Argument(resource), status.Argument(user))
}
