package doctor

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/rest"
)

const expiryNotice = 30 * 24 * time.Hour

func (e *checker) checkCertificates(context.Context) ([]Finding, error) {
	var found []Finding
	judge := func(subject string, data []byte, bundle bool, fix string) {
		if severity, message := judgeCertificates(data, bundle, time.Now()); severity != OK {
			found = append(found, Finding{Severity: severity, Subject: subject, Message: message, Fix: fix})
		}
	}
	// A kubeconfig that can't be read is the cluster check's to report.
	if cluster, err := e.Cluster(); err == nil && rest.LoadTLSFiles(cluster) == nil {
		judge("the kubeconfig's client certificate", cluster.CertData, false,
			"renew it (k3s does when it restarts: systemctl restart k3s), and replace any copy of the kubeconfig")
		judge("the kubeconfig's CA", cluster.CAData, true,
			"rotate the cluster's CA (k3s certificate rotate-ca), and replace any copy of the kubeconfig")
	}
	judgeFile := func(subject, file string, bundle bool) {
		if file == "" {
			return
		}
		data, err := os.ReadFile(file)
		if err != nil {
			found = append(found, Finding{
				Severity: Problem,
				Subject:  subject,
				Message:  err.Error(),
				Fix:      "correct the path, or run keelson doctor as the daemon's user",
			})
		}
		judge(subject, data, bundle, "put a renewed certificate in "+file)
	}
	judgeFile("the chart server's certificate", e.TLSCertFile, false)
	for _, source := range e.Sources() {
		judgeFile("the CA of source "+source.Name, source.Git.CAFile, true)
	}
	generated := filepath.Join(e.StateDir, "tls", "ca.crt")
	if data, err := os.ReadFile(generated); err == nil && e.Listen != "" && e.TLSCertFile == "" {
		judge("the chart server's CA", data, true, "delete "+generated+", restart Keelson, and give clients the new file")
	}
	return found, nil
}

// judgeCertificates goes by the first certificate, or by the last to run out
// of a bundle, as that may keep old ones beside their successors.
func judgeCertificates(data []byte, bundle bool, now time.Time) (Result, string) {
	var c *x509.Certificate
	for block, more := pem.Decode(data); block != nil; block, more = pem.Decode(more) {
		if next, err := x509.ParseCertificate(block.Bytes); err == nil && (c == nil || bundle && next.NotAfter.After(c.NotAfter)) {
			c = next
		}
	}
	switch {
	case c == nil:
		return OK, ""
	case now.After(c.NotAfter):
		return Problem, "it expired on " + c.NotAfter.UTC().Format(time.DateOnly)
	case now.Before(c.NotBefore):
		return Problem, fmt.Sprintf("it is not valid until %s, so this host's clock may be wrong", c.NotBefore.UTC().Format(time.RFC3339))
	// A certificate that is short-lived by design is always near its end.
	case c.NotAfter.Sub(now) < min(expiryNotice, c.NotAfter.Sub(c.NotBefore)/4):
		return Warning, "it expires on " + c.NotAfter.UTC().Format(time.DateOnly)
	}
	return OK, ""
}
