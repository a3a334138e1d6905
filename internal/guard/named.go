package guard

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/queue"
)

// This file turns the [tokens.NAME] tables into the tokens that a listener accepts.

type tokenSet map[digest]*Token

func (a *Access) namedTokens() tokenSet {
	if set := a.named.Load(); set != nil {
		return *set
	}
	return nil
}

// HasNamedTokens reports whether the listener has, or has ever had, a named token.
func (a *Access) HasNamedTokens() bool { return a.named.Load() != nil }

// TokenNames lists the named tokens that are accepted, sorted.
func (a *Access) TokenNames() []string {
	names := []string{}
	for _, t := range a.namedTokens() {
		names = append(names, t.Name)
	}
	slices.Sort(names)
	return names
}

// SetNamedTokens reads the tokens' files, and replaces all named tokens at once. It does so even
// if it returns an error: a token that the error is about is no longer accepted.
// Taking away the last token does not open the listener. Calls must not overlap, nor with [Access.Refresh].
func (a *Access) SetNamedTokens(tables map[string]berth.TokenConfig, queues map[string]queue.Settings) error {
	if len(tables) == 0 && !a.HasNamedTokens() {
		return nil
	}
	before, after := a.namedTokens(), tokenSet{}
	owners, err := a.readOwners(tables)
	for secret, name := range owners {
		table := tables[name]
		t := newToken(name, secret, table.Scopes...)
		t.queues, t.covered = table.Queues, withQueuesBelow(table.Queues, queues)
		if old := before[secret]; old != nil { // its streams go on, since every scope may read
			t.valid, t.revoke = old.valid, old.revoke
		}
		if len(table.Scopes) > 0 {
			after[secret] = t
		}
	}
	a.named.Store(&after)
	a.noToken.revoke()
	for secret, old := range before {
		if after[secret] == nil {
			old.revoke()
		}
	}
	return err
}

// readOwners returns the name of each secret's token. Of several tokens with one secret, only
// one that already had it keeps it. So a copied table neither locks a team out nor gives it more.
func (a *Access) readOwners(tables map[string]berth.TokenConfig) (map[digest]string, error) {
	var errs []error
	owners, firstSeen := map[digest]string{}, map[digest]string{}
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		if tables[name].File == "" { // reading the configuration has reported that
			continue
		}
		setting := "tokens." + name + ".file"
		secret, err := readDigest(setting, tables[name].File)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		if t := a.token.Load(); t != nil && t.secret == secret {
			errs = append(errs, sameSecret(setting, tokenFileName))
			continue
		}
		first, isTaken := firstSeen[secret]
		if !isTaken {
			owners[secret], firstSeen[secret] = name, setting
			continue
		}
		errs = append(errs, sameSecret(setting, first))
		if old := a.namedTokens()[secret]; old != nil && (old.Name == name || old.Name == owners[secret]) {
			owners[secret] = old.Name
		} else {
			delete(owners, secret)
		}
	}
	return owners, errors.Join(errs...)
}

func sameSecret(setting, other string) error {
	return fmt.Errorf("%s: it holds the same secret as %s; give each token its own, as from: openssl rand -hex 32", setting, other)
}

// withQueuesBelow returns some queues and all their descendants. The queues may be those of a refused file, with a cycle of parents.
func withQueuesBelow(names []string, queues map[string]queue.Settings) map[string]bool {
	covered := map[string]bool{}
	var cover func(name string)
	cover = func(name string) {
		covered[name] = true
		for child, settings := range queues {
			if settings.Parent == name && !covered[child] {
				cover(child)
			}
		}
	}
	for _, name := range names {
		cover(name)
	}
	return covered
}
