package server

import (
	"bytes"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"

	"keelson.io/keelson/source/internal/document"
)

// operatorFiles holds the last sound content of the operator's certificate, key
// and token. They are small enough to be read at each use.
type operatorFiles struct {
	certPEM, keyPEM []byte
	pair            *tls.Certificate
	token           []byte
}

func (o *operatorFiles) load(options Options) error {
	if (options.CertFile == "") != (options.KeyFile == "") {
		return errors.New("the chart server needs both a certificate file and a key file, or neither")
	}
	if options.CertFile != "" {
		if err := o.loadPair(options); err != nil {
			return err
		}
	}
	if options.TokenFile != "" {
		return o.loadToken(options)
	}
	return nil
}

func (o *operatorFiles) loadPair(options Options) error {
	certPEM, err := document.ReadFile(options.CertFile)
	if err != nil {
		return fmt.Errorf("read the chart server's certificate: %w", err)
	}
	keyPEM, err := document.ReadFile(options.KeyFile)
	if err != nil {
		return fmt.Errorf("read the chart server's key: %w", err)
	}
	if o.pair != nil && bytes.Equal(certPEM, o.certPEM) && bytes.Equal(keyPEM, o.keyPEM) {
		return nil
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return fmt.Errorf("%s and %s are not a PEM certificate and its key: %w", options.CertFile, options.KeyFile, err)
	}
	o.certPEM, o.keyPEM, o.pair = certPEM, keyPEM, &pair
	return nil
}

func (o *operatorFiles) loadToken(options Options) error {
	text, err := document.ReadFile(options.TokenFile)
	if err != nil {
		return fmt.Errorf("read the chart server's token: %w", err)
	}
	token := bytes.TrimSpace(text)
	if len(token) == 0 {
		return fmt.Errorf("%s is empty; put a token in it, or use --serve-anonymous", options.TokenFile)
	}
	if isDamaged(token) {
		return fmt.Errorf("%s is damaged, as it holds bytes that are not text; put a token in it", options.TokenFile)
	}
	o.token = token
	return nil
}

// certificatesOf encodes a chain anew, since its file may hold the key too.
func certificatesOf(pair *tls.Certificate) []byte {
	var chain []byte
	for _, certificate := range pair.Certificate {
		chain = append(chain, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})...)
	}
	return chain
}
