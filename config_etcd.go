package berth

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// EtcdConfig is the [etcd] table, which docs/replicas.md explains. Only the daemon uses it;
// a [Scheduler] ignores it.
type EtcdConfig struct {
	Endpoints []string      `toml:"endpoints"`
	Advertise string        `toml:"advertise"`
	Prefix    string        `toml:"prefix"`
	Lease     time.Duration `toml:"lease"`
	// KeepHistory leaves the compaction of etcd's history to someone else.
	KeepHistory bool `toml:"keep_history"`

	// These are for the connection to etcd.
	CA           string `toml:"ca"`
	TLSCert      string `toml:"tls_cert"`
	TLSKey       string `toml:"tls_key"`
	Username     string `toml:"username"`
	PasswordFile string `toml:"password_file"`

	// ReplicaCA has the authorities that sign the certificates of the other replicas.
	ReplicaCA string `toml:"replica_ca"`
}

// UsesTLS reports whether the connection to etcd is encrypted.
func (c *EtcdConfig) UsesTLS() bool {
	return c.CA != "" || c.TLSCert != "" || slices.ContainsFunc(c.Endpoints, func(e string) bool { return strings.HasPrefix(e, "https://") })
}

func readEtcd(t *table) *EtcdConfig {
	if t.values == nil {
		return nil
	}
	defer t.finish()
	c := &EtcdConfig{
		Advertise:    readAdvertise(t),
		Prefix:       strings.TrimRight(cmp.Or(t.text("prefix"), "/berth"), "/"),
		Lease:        cmp.Or(t.seconds("lease"), 5*time.Second),
		KeepHistory:  t.boolean("keep_history"),
		CA:           t.path("ca", ""),
		TLSCert:      t.path("tls_cert", ""),
		TLSKey:       t.path("tls_key", ""),
		Username:     t.text("username"),
		PasswordFile: t.path("password_file", ""),
		ReplicaCA:    t.path("replica_ca", ""),
	}
	readEtcdEndpoints(t, c)
	if c.Prefix == "" {
		t.wrong("prefix", `a name that only Berth uses, such as "/berth"`)
	}
	for _, pair := range [][2]string{{"tls_cert", "tls_key"}, {"username", "password_file"}} {
		if t.has(pair[0]) != t.has(pair[1]) {
			t.found.add(t.key, fmt.Errorf("only one of %s and %s is set; want both or neither", pair[0], pair[1]))
		}
	}
	return c
}

func readEtcdEndpoints(t *table, c *EtcdConfig) {
	const want = `the addresses of etcd's members, such as ["127.0.0.1:2379"]`
	c.Endpoints = t.texts("endpoints")
	if !t.has("endpoints") {
		t.found.add(t.keyOf("endpoints"), errors.New("it is missing; want "+want))
	} else if c.Endpoints != nil && len(c.Endpoints) == 0 {
		t.wrong("endpoints", want)
	}
	for i, endpoint := range c.Endpoints {
		if !strings.Contains(endpoint, "://") {
			endpoint = "https://" + endpoint
		}
		address, ok := parseOrigin(endpoint)
		switch {
		case !ok || address.Port() == "":
			t.found.add(t.keyOf("endpoints"), fmt.Errorf("found %.100q; want %s", c.Endpoints[i], want))
		case address.Scheme == "http" && c.UsesTLS():
			t.found.add(t.keyOf("endpoints"), fmt.Errorf("%.100q has no TLS, but ca, tls_cert or another endpoint asks for it; write https://", endpoint))
		}
		c.Endpoints[i] = strings.TrimSuffix(c.Endpoints[i], "/")
	}
}

func readAdvertise(t *table) string {
	const want = `the URL at which the other replicas reach this one, such as "http://10.0.0.1:7070"`
	text := t.text("advertise")
	if !t.has("advertise") {
		t.found.add(t.keyOf("advertise"), errors.New("it is missing; want "+want))
	}
	if text == "" {
		return ""
	}
	address, ok := parseOrigin(text)
	if !ok || net.ParseIP(address.Hostname()).IsUnspecified() {
		t.wrong("advertise", want)
		return ""
	}
	return address.String()
}

// parseOrigin accepts a URL that has only the scheme http or https, a host, and perhaps a port.
func parseOrigin(text string) (origin *url.URL, ok bool) {
	address, err := url.Parse(text)
	if err != nil {
		return nil, false
	}
	port, err := strconv.ParseUint(cmp.Or(address.Port(), "80"), 10, 16)
	origin = &url.URL{Scheme: address.Scheme, Host: address.Host}
	return origin, err == nil && port > 0 && address.Hostname() != "" && (address.Scheme == "http" || address.Scheme == "https") &&
		strings.TrimSuffix(address.String(), "/") == origin.String()
}
