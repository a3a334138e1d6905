package input

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
)

// Authorities reads a file of certificates in PEM. An error begins with the key that names the file.
func Authorities(key, path string) (*x509.CertPool, error) {
	text, err := Text(path, 1<<20)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(text)) {
		return nil, fmt.Errorf("%s: %s holds no certificate; want one in PEM", key, path)
	}
	return pool, nil
}

// KeyPair reads the files of tls_cert and tls_key.
func KeyPair(certPath, keyPath string) (*tls.Certificate, error) {
	cert, certErr := Text(certPath, 1<<20)
	key, keyErr := Text(keyPath, 1<<20)
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	if err = cmp.Or(certErr, keyErr, err); err != nil {
		return nil, fmt.Errorf("tls_cert and tls_key: %w", err)
	}
	return &pair, nil
}

// ClientTLS returns settings that trust the authorities in a file, or the system's if the path is "".
func ClientTLS(key, path string) (config *tls.Config, err error) {
	config = &tls.Config{MinVersion: tls.VersionTLS12}
	if path != "" {
		config.RootCAs, err = Authorities(key, path)
	}
	return config, err
}
