package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
)

// A callError says why a call failed, and what to do.
type callError struct {
	message string
	// status and detail are those of the daemon's refusal. They are zero if no daemon answered.
	status int
	detail string
	// temporary is set if the same call may work later.
	temporary bool
}

func (e *callError) Error() string { return e.message }

var errTimeout = errors.New("the call took too long")

func asCallError(err error) callError {
	if e, ok := errors.AsType[*callError](err); ok {
		return *e
	}
	return callError{}
}

// IsTemporary reports whether a call failed because the daemon is down, busy or failing. Nothing is wrong with the call itself.
func IsTemporary(err error) bool { return asCallError(err).temporary }

// IsGone reports whether the events that were asked for are no longer kept.
func IsGone(err error) bool { return asCallError(err).status == http.StatusGone }

// IsNotFound reports whether the daemon has nothing under the id that was asked for.
func IsNotFound(err error) bool { return asCallError(err).status == http.StatusNotFound }

// IsAboutItem reports whether the daemon refused one request or candidate, so that a call about another may still work.
func IsAboutItem(err error) bool {
	switch e := asCallError(err); e.status {
	case http.StatusBadRequest, http.StatusNotFound, http.StatusRequestEntityTooLarge:
		return true
	case http.StatusConflict:
		return !e.isUnderKubernetes()
	}
	return false
}

func (e callError) lacksRoute() bool {
	return e.status == http.StatusMethodNotAllowed || e.status == http.StatusNotFound && strings.HasPrefix(e.detail, "there is no such route")
}

func (e callError) isUnderKubernetes() bool {
	return e.status == http.StatusConflict && strings.HasPrefix(e.detail, "Kubernetes holds the state")
}

func mistake(format string, args ...any) error {
	return &callError{message: fmt.Sprintf(format, args...)}
}

func outage(format string, args ...any) error {
	return &callError{message: fmt.Sprintf(format, args...), temporary: true}
}

const checkServer = "check --server or BERTH_SERVER"

// noAnswer explains an error of the connection.
func (c *Client) noAnswer(ctx context.Context, to call, err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	inDoubt := ""
	if to.method != http.MethodGet {
		inDoubt = "; the change may have been made all the same"
	}
	_, isUntrusted := errors.AsType[x509.UnknownAuthorityError](err)
	certificate, isBadCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, isNotTLS := errors.AsType[tls.RecordHeaderError](err)
	lookup, isLookup := errors.AsType[*net.DNSError](err)
	operation, isOperation := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(context.Cause(ctx), errTimeout):
		return outage("%s did not answer within %v; %s, or allow more time with --timeout%s", c.server, c.timeout, checkServer, inDoubt)
	case ctx.Err() != nil:
		return errors.New("interrupted" + inDoubt)
	case errors.Is(err, syscall.ECONNREFUSED):
		return outage("cannot connect to %s: connection refused; start the daemon with berth serve, or give its address with --server or BERTH_SERVER", c.server)
	case errors.Is(err, http.ErrSchemeMismatch):
		return mistake("%s speaks http, not https; use --server %s", c.server, c.withScheme("http"))
	case isUntrusted:
		return mistake("the certificate of %s is signed by an unknown authority; give that authority's certificate with --ca-file or BERTH_CA_FILE", c.server)
	case isBadCertificate:
		return mistake("the certificate of %s is refused (%v); give --server a name that it is for, or renew it", c.server, certificate.Err)
	case isNotTLS, strings.Contains(err.Error(), "malformed HTTP"): // net/http has no type for that error
		return mistake("what answers at %s is not Berth's API, as it doesn't speak HTTP; %s", c.server, checkServer)
	case isLookup && lookup.IsNotFound:
		return mistake("the host %q is unknown; %s", lookup.Name, checkServer)
	case isOperation && operation.Op == "dial":
		return outage("cannot connect to %s: %v; check the network, and %s", c.server, operation.Err, checkServer)
	}
	return outage("the connection to %s broke (%v); try again, or %s, and whether it needs https://%s", c.server, err, checkServer, inDoubt)
}

func (c *Client) withScheme(scheme string) string {
	_, rest, _ := strings.Cut(c.server, "://")
	return scheme + "://" + rest
}

// refusal explains an answer whose status is not 2xx.
func (c *Client) refusal(to call, response *http.Response) error {
	const maxProblem = 1 << 20
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxProblem)) // the status alone still tells something
	var problem struct {
		Detail string `json:"detail"`
	}
	status := response.StatusCode
	switch {
	case mediaType(response) == "application/problem+json" && json.Unmarshal(body, &problem) == nil && problem.Detail != "":
		e := &callError{status: status, detail: problem.Detail}
		e.temporary = status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
		e.message = c.advise(to, *e)
		return e
	case status == http.StatusBadRequest && bytes.Contains(body, []byte("HTTPS")): // so say Go's server and nginx
		return mistake("%s speaks https, not http; use --server %s", c.server, c.withScheme("https"))
	case response.Header.Get("Location") != "":
		return mistake("%s redirects to %.200q, and berth follows no redirect; give the daemon's own address with --server", c.server, response.Header.Get("Location"))
	case status == http.StatusBadGateway, status == http.StatusServiceUnavailable, status == http.StatusGatewayTimeout:
		return outage("a proxy at %s answers %d %s; check that the daemon behind it runs", c.server, status, http.StatusText(status))
	}
	return c.notBerth(response)
}

// advise puts the daemon's refusal in the terms of the command line.
func (c *Client) advise(to call, e callError) string {
	switch {
	case e.status == http.StatusUnauthorized && c.token == "":
		return fmt.Sprintf("%s needs a token; name a file that holds one with --token-file or BERTH_TOKEN_FILE", c.server)
	case e.status == http.StatusUnauthorized:
		return fmt.Sprintf("%s refuses the token in %s; name a file with one of this daemon's tokens, with --token-file or BERTH_TOKEN_FILE", c.server, c.tokenFile)
	case e.status == http.StatusForbidden && c.token != "":
		return fmt.Sprintf("%s (--token-file or BERTH_TOKEN_FILE names %s)", e.detail, c.tokenFile)
	case e.lacksRoute() && strings.Contains(to.path+"/", "/%2F/"): // the daemon's router takes that for the end of the path
		return `no route of the API can name the id "/"; list its kind with berth get, and use other ids`
	case e.lacksRoute():
		return fmt.Sprintf("the daemon at %s has no route %s %s; upgrade it, or %s", c.server, to.method, to.path, checkServer)
	case e.status == http.StatusNotFound && to.ifMissing != "":
		return e.detail + "; " + to.ifMissing
	case e.status == http.StatusUnprocessableEntity:
		return "the daemon keeps its last good configuration, and refuses this one: " + e.detail
	case e.temporary:
		return fmt.Sprintf("%s answers %d %s: %s", c.server, e.status, http.StatusText(e.status), e.detail)
	}
	return e.detail
}

func (c *Client) notBerth(response *http.Response) error {
	return mistake("what answers at %s is not Berth's API (status %d, %.40s); %s", c.server, response.StatusCode, cmp.Or(mediaType(response), "no content type"), checkServer)
}
