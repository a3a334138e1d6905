// Package guard protects the daemon's listeners. It checks tokens, certificates and origins,
// and limits the size of bodies and the number of concurrent requests.
package guard

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/input"
)

// A Refusal is the error for a refused request. It carries the HTTP status to respond with.
type Refusal struct {
	Status int
	Reason string
}

func (r *Refusal) Error() string { return r.Reason }

// Settings holds one listener's address and security settings.
type Settings struct {
	Listen, TokenFile, TLSCert, TLSKey string
	Insecure                           bool
	// Tokenless marks a listener whose clients cannot send a token, such as kube-scheduler.
	// They authenticate with a certificate signed by ClientCA instead.
	Tokenless bool
	ClientCA  string
	// NamedTokens says that [Access.SetNamedTokens] will be called. No request is let in without a token meanwhile.
	NamedTokens bool
}

// Access decides which requests a listener accepts. Its tokens and certificates can be reloaded
// while the listener is serving.
type Access struct {
	settings    Settings
	origins     *http.CrossOriginProtection
	token       atomic.Pointer[Token]    // that of TokenFile
	named       atomic.Pointer[tokenSet] // nil until there is a named token
	noToken     *Token                   // stands for the caller while no token is needed
	certificate atomic.Pointer[tls.Certificate]
	clientCAs   atomic.Pointer[x509.CertPool]
}

// NewAccess checks the settings, and reads the files that they name.
func NewAccess(s Settings) (*Access, error) {
	host, port, err := net.SplitHostPort(s.Listen)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf(`listen is %q; want a host and a port, as in "127.0.0.1:8000"`, s.Listen)
	case !IsLoopback(host) && s.TokenFile == "" && !s.NamedTokens && s.ClientCA == "" && !s.Insecure:
		return nil, fmt.Errorf("listen is %q, which other machines can reach; set %s, or insecure = true to let in anyone who can", s.Listen, s.authKeys())
	case (s.TLSCert == "") != (s.TLSKey == ""):
		return nil, errors.New("only one of tls_cert and tls_key is set; want both or neither")
	case s.ClientCA != "" && s.TLSCert == "":
		return nil, errors.New("client_ca needs tls_cert and tls_key")
	}
	a := &Access{settings: s, origins: http.NewCrossOriginProtection(), noToken: newToken(noTokenName, digest{}, berth.ScopeAdmin)}
	if s.NamedTokens {
		a.named.Store(&tokenSet{})
	}
	return a, a.Refresh()
}

// authKeys names the configuration keys that turn on authentication, for error messages.
func (s Settings) authKeys() string {
	if s.Tokenless {
		return "tls_cert, tls_key and client_ca"
	}
	return "token_file"
}

// IsLoopback reports whether a host, without a port, is this machine by its very name. It looks nothing up.
func IsLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

// Warning says what is risky about the settings, if anything is.
func (a *Access) Warning() string {
	switch host, _, _ := net.SplitHostPort(a.settings.Listen); {
	case IsLoopback(host), a.settings.ClientCA != "":
		return ""
	case !a.HasToken():
		return "anyone who can reach this address is let in"
	case a.settings.TLSCert == "":
		return "the token crosses the network in the clear; set tls_cert and tls_key"
	}
	return ""
}

// Files lists the paths that Refresh reads. A path that is not configured is "".
func (a *Access) Files() []string {
	return []string{a.settings.TokenFile, a.settings.TLSCert, a.settings.TLSKey, a.settings.ClientCA}
}

// Refresh reads the token and the certificates again. If one of them is unreadable or invalid,
// its previous value stays in use.
func (a *Access) Refresh() error {
	return errors.Join(a.readToken(), a.readCertificate(), a.readClientCA())
}

func (a *Access) readCertificate() error {
	if a.settings.TLSCert == "" {
		return nil
	}
	certificate, err := input.KeyPair(a.settings.TLSCert, a.settings.TLSKey)
	if err != nil {
		return err
	}
	a.certificate.Store(certificate)
	return nil
}

func (a *Access) readClientCA() error {
	if a.settings.ClientCA == "" {
		return nil
	}
	pool, err := input.Authorities("client_ca", a.settings.ClientCA)
	if err != nil {
		return err
	}
	a.clientCAs.Store(pool)
	return nil
}

// TLS returns the listener's TLS configuration, or nil if it does not use TLS.
func (a *Access) TLS() *tls.Config {
	if a.settings.TLSCert == "" {
		return nil
	}
	config := &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return a.certificate.Load(), nil },
	}
	if a.settings.ClientCA != "" {
		mutual := config.Clone()
		config.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
			current := mutual.Clone()
			current.ClientAuth, current.ClientCAs = tls.RequireAndVerifyClientCert, a.clientCAs.Load()
			return current, nil
		}
	}
	return config
}

// Admit returns a [Refusal] if a request lacks the required token, or if it may come from
// another site's page in a browser.
func (a *Access) Admit(r *http.Request) error {
	_, err := a.Identify(r)
	return err
}

// Identify is [Access.Admit] that also returns the request's token. If none is needed, it returns one with all rights.
func (a *Access) Identify(r *http.Request) (*Token, error) {
	if a.origins.Check(r) != nil {
		return nil, &Refusal{http.StatusForbidden, "requests from web pages of another origin are refused"}
	}
	if a.HasToken() {
		return a.findToken(r.Header.Get("Authorization"))
	}
	// Guard against DNS rebinding. A web page can point its own host name at 127.0.0.1, and
	// its requests then pass the origin check above.
	host, _, err := net.SplitHostPort(r.Host)
	if err != nil {
		host = strings.Trim(r.Host, "[]")
	}
	if !a.settings.Insecure && a.settings.ClientCA == "" && !IsLoopback(host) {
		return nil, &Refusal{http.StatusForbidden, "the Host header must be localhost or a loopback address; to use another name, set " + a.settings.authKeys()}
	}
	return a.noToken, nil
}
