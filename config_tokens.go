package berth

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/diagnostics/spelling"
	"github.com/berth-scheduler/berth/queue"
)

// TokenConfig is one table [tokens.NAME], which docs/tokens.md explains. Only the daemon uses it;
// a [Scheduler] ignores it.
type TokenConfig struct {
	// File holds the secret.
	File   string
	Scopes []Scope
	// Queues lists the queues that [ScopeSubmit] is for. Each also stands for the queues below it.
	Queues []string
}

// A Scope is a set of rights in the daemon's API.
type Scope string

// The scopes. Each of them includes ScopeRead.
const (
	ScopeRead       Scope = "read"       // read all but the backup
	ScopeSubmit     Scope = "submit"     // make and end the requests of some queues
	ScopeCandidates Scope = "candidates" // add, change and delete candidates
	ScopeAdmin      Scope = "admin"      // everything
)

var (
	scopeNames = []string{string(ScopeRead), string(ScopeSubmit), string(ScopeCandidates), string(ScopeAdmin)}
	tokenName  = regexp.MustCompile(`^[A-Za-z0-9][-_A-Za-z0-9]{0,62}$`)
)

// readTokens returns nil only if the file is not TOML at all.
func readTokens(root *table, queues map[string]queue.Settings) map[string]TokenConfig {
	if root.values == nil {
		return nil
	}
	queueNames := slices.Collect(maps.Keys(queues))
	if !slices.Contains(queueNames, engine.DefaultQueue) {
		queueNames = append(queueNames, engine.DefaultQueue)
	}
	return entries(root.table("tokens"), func(t *table, name string) TokenConfig {
		if !tokenName.MatchString(name) {
			t.found.add(t.keyOf(name), errors.New(`a token's name is up to 63 letters, digits, "-" and "_", as in [tokens.vision-ci]`))
			return TokenConfig{}
		}
		if _, isTable := t.values[name].(map[string]any); !isTable { // the value may be a secret, so the error doesn't show it
			t.found.add(t.keyOf(name), errors.New("want a table [tokens.NAME] with file and scopes; the secret goes in that file"))
			return TokenConfig{}
		}
		return readToken(t.table(name), queueNames)
	})
}

// readToken leaves out each right that has a mistake. The daemon applies the
// tokens of a file that it refuses, so a mistake must never give more than was meant.
func readToken(t *table, queueNames []string) (token TokenConfig) {
	defer t.finish()
	token.File = t.path("file", "")
	if !t.has("file") {
		t.found.add(t.keyOf("file"), errors.New("it is missing; name a file that holds the secret, as from: openssl rand -hex 32"))
	}
	if !t.has("scopes") {
		t.found.add(t.keyOf("scopes"), errors.New(`it is missing; list some of "read", "submit", "candidates" and "admin"`))
	}
	for _, name := range readChoices(t, "scopes", "scope", scopeNames) {
		token.Scopes = append(token.Scopes, Scope(name))
	}
	token.Queues = readChoices(t, "queues", "queue", queueNames)

	switch submits := slices.Contains(token.Scopes, ScopeSubmit); {
	case slices.Contains(token.Scopes, ScopeAdmin) && t.has("queues"):
		t.found.add(t.keyOf("queues"), errors.New(`the scope "admin" may use every queue; remove either that scope or this key`))
		token.Scopes = slices.DeleteFunc(token.Scopes, func(s Scope) bool { return s == ScopeAdmin })
	case submits && !t.has("queues"):
		t.found.add(t.keyOf("queues"), errors.New(`it is missing; the scope "submit" needs a list of queues, such as ["default"]`))
	case !submits && t.has("queues"):
		t.found.add(t.keyOf("queues"), errors.New(`it is only for the scope "submit", and doesn't limit what a token reads; add that scope, or remove this key`))
	}
	if len(token.Queues) == 0 {
		token.Scopes = slices.DeleteFunc(token.Scopes, func(s Scope) bool { return s == ScopeSubmit })
	}
	return token
}

// readChoices reads a list of at least one known name. It returns the known ones, sorted.
func readChoices(t *table, key, noun string, known []string) (chosen []string) {
	names := t.texts(key)
	if names != nil && len(names) == 0 {
		t.wrong(key, "at least one "+noun)
	}
	for _, name := range names {
		if slices.Contains(known, name) {
			chosen = append(chosen, name)
		} else {
			t.found.add(t.keyOf(key), fmt.Errorf("there is no %s %.100q; %s", noun, name, spelling.Suggest(name, slices.Sorted(slices.Values(known)))))
		}
	}
	slices.Sort(chosen)
	return slices.Compact(chosen)
}
