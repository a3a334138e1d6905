package guard

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth"
)

// These names have characters that no name of a [tokens.NAME] table may have.
const (
	tokenFileName = "server.token_file"
	noTokenName   = "(none)"
)

// A digest stands for a secret. All digests have one length, and the time that it takes to compare two tells nothing of the secrets.
type digest = [sha256.Size]byte

// A Token is who makes a call, and what they may do. It never changes: a reload makes a new one.
type Token struct {
	Name   string
	scopes []berth.Scope
	// queues is as it was configured. covered also has the queues below those.
	queues  []string
	covered map[string]bool

	secret digest
	// valid ends when the secret is no longer accepted.
	valid  context.Context
	revoke context.CancelFunc
}

func newToken(name string, secret digest, scopes ...berth.Scope) *Token {
	valid, revoke := context.WithCancel(context.Background())
	return &Token{Name: name, scopes: scopes, secret: secret, valid: valid, revoke: revoke}
}

func readDigest(setting, path string) (digest, error) {
	secret, err := readSecret(setting, path)
	return sha256.Sum256([]byte(secret)), err
}

// IsAdmin reports whether the token may do everything, in every queue.
func (t *Token) IsAdmin() bool { return slices.Contains(t.scopes, berth.ScopeAdmin) }

// CheckScope returns a [Refusal] unless the token has a scope, which a route needs.
func (t *Token) CheckScope(scope berth.Scope, route string) error {
	if scope == berth.ScopeRead || t.IsAdmin() || slices.Contains(t.scopes, scope) {
		return nil
	}
	return &Refusal{http.StatusForbidden, fmt.Sprintf("the token %q lacks the scope %q, which %s needs; use another token, or have the scope added to [tokens.%s]", t.Name, scope, route, t.Name)}
}

// CheckQueue returns a [Refusal] unless the token may make and end the requests of a queue. The id is that of the request in question.
func (t *Token) CheckQueue(queue, id string) error {
	if t.IsAdmin() || t.covered[queue] {
		return nil
	}
	return &Refusal{http.StatusForbidden, fmt.Sprintf("the request %.100q is in the queue %.100q, but the token %q is only for %q and the queues below; use one of those or another token, or have the queue added to [tokens.%s]", id, queue, t.Name, t.queues, t.Name)}
}

// OnRevoked calls a function once the token has been removed or its secret replaced, as [context.AfterFunc] does.
func (t *Token) OnRevoked(do func()) (stop func() bool) { return context.AfterFunc(t.valid, do) }

// HasToken reports whether requests must carry a token. Once that is so, it stays so.
func (a *Access) HasToken() bool { return a.token.Load() != nil || a.HasNamedTokens() }

// CheckToken checks the value of an Authorization header. If no token is configured, any value
// passes.
func (a *Access) CheckToken(authorization string) error {
	_, err := a.findToken(authorization)
	return err
}

func (a *Access) findToken(authorization string) (*Token, error) {
	if !a.HasToken() {
		return a.noToken, nil
	}
	if scheme, secret, _ := strings.Cut(authorization, " "); strings.EqualFold(scheme, "Bearer") {
		given := sha256.Sum256([]byte(strings.TrimSpace(secret)))
		if t := a.token.Load(); t != nil && t.secret == given {
			return t, nil
		}
		if t := a.namedTokens()[given]; t != nil {
			return t, nil
		}
	}
	return nil, &Refusal{http.StatusUnauthorized, "the token is missing or wrong; send it as Authorization: Bearer TOKEN"}
}

func (a *Access) readToken() error {
	if a.settings.TokenFile == "" {
		return nil
	}
	secret, err := readDigest("token_file", a.settings.TokenFile)
	if err != nil {
		return err
	}
	if old := a.token.Load(); old == nil || old.secret != secret {
		a.token.Store(newToken(tokenFileName, secret, berth.ScopeAdmin))
		if old != nil {
			old.revoke()
		}
	}
	return nil
}
