package server

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"time"
)

const (
	day = 24 * time.Hour
	// A certificate is renewed when less than a third of its life is left.
	caLife   = 3650 * day
	leafLife = 90 * day
	// backdating covers clients whose clocks are behind.
	backdating = day
)

// authority is a CA's certificate and key.
type authority struct {
	certPEM, keyPEM []byte
	pair            tls.Certificate
}

func parseAuthority(certPEM, keyPEM []byte) (*authority, error) {
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return nil, err
	}
	if !pair.Leaf.IsCA {
		return nil, errors.New("the certificate is not a CA's")
	}
	return &authority{certPEM, keyPEM, pair}, nil
}

func newAuthority(now time.Time) (*authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	encoded, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	unsigned := authority{
		keyPEM: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded}),
		pair:   tls.Certificate{PrivateKey: key, Leaf: &x509.Certificate{Subject: pkix.Name{CommonName: "keelson-ca"}, PublicKey: key.Public()}},
	}
	return unsigned.renew(now)
}

// renew keeps the name and the key, so that a client's copy of the old
// certificate goes on working for as long as that is valid.
func (a *authority) renew(now time.Time) (*authority, error) {
	template := &x509.Certificate{
		Subject: a.pair.Leaf.Subject, RawSubject: a.pair.Leaf.RawSubject, SubjectKeyId: a.pair.Leaf.SubjectKeyId,
		// The CA is valid from 1970, in case the clock was ahead when it was made.
		NotBefore: time.Unix(0, 0), NotAfter: now.Add(caLife),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, a.pair.Leaf.PublicKey, a.pair.PrivateKey)
	if err != nil {
		return nil, fmt.Errorf("sign the CA's certificate: %w", err)
	}
	return parseAuthority(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), a.keyPEM)
}

func (a *authority) issue(hosts []string, now time.Time) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "keelson"},
		NotBefore: now.Add(-backdating), NotAfter: now.Add(leafLife),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, a.pair.Leaf, key.Public(), a.pair.PrivateKey)
	if err != nil {
		return nil, fmt.Errorf("sign the chart server's certificate: %w", err)
	}
	leaf, err := x509.ParseCertificate(signed)
	if err != nil {
		return nil, err
	}
	return &tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: key, Leaf: leaf}, nil
}

func isDue(cert *x509.Certificate, life time.Duration, now time.Time) bool {
	return now.Before(cert.NotBefore) || now.After(cert.NotAfter.Add(-life/3))
}
