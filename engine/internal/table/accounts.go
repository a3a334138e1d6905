package table

import (
	"maps"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/sdk"
)

// DefaultAccount is the one account of a new table.
const DefaultAccount = "default"

// An Account is what the reservations of one queue are charged to.
type Account struct {
	Parent string
	Limit  map[string]sdk.Amount
}

type account struct {
	// These never change.
	name          string
	parent        *account
	limit         Amounts
	hasChildren   bool
	underAnyLimit bool // it or an account above it has one

	// The table's lock guards these.
	used    totals
	members int
}

// A Tree is the accounts by name. Its methods need no lock.
type Tree map[string]*account

// Tree returns the present accounts. It takes no lock.
func (t *Table) Tree() Tree { return *t.tree.Load() }

// Has reports whether there is an account of a name.
func (t Tree) Has(name string) bool { return t[name] != nil }

// TakesRequests reports whether an account exists and has no children.
func (t Tree) TakesRequests(name string) bool {
	a := t[name]
	return a != nil && !a.hasChildren
}

// IsLimited reports whether an account, or one above it, has a limit.
func (t Tree) IsLimited(name string) bool {
	a := t[name]
	return a != nil && a.underAnyLimit
}

// Leaves returns the sorted names of the accounts that take requests.
func (t Tree) Leaves() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t)), func(name string) bool { return t[name].hasChildren })
}

func newTree(accounts map[string]Account) Tree {
	tree := Tree{}
	for name, a := range accounts {
		tree[name] = &account{name: name, limit: Amounts(listOf(a.Limit, sdk.Amount.Milli))}
	}
	for name, a := range accounts {
		if parent := tree[a.Parent]; parent != nil {
			tree[name].parent, parent.hasChildren = parent, true
		}
	}
	for _, a := range tree {
		for above := a; above != nil; above = above.parent {
			a.underAnyLimit = a.underAnyLimit || len(above.limit) > 0
		}
	}
	return tree
}

// SetAccounts replaces the accounts, which must form a tree. If one that has members would no
// longer take requests, nothing changes, and its name is returned.
func (tx *Tx) SetAccounts(accounts map[string]Account) (busy string) {
	before, after := tx.table.Tree(), newTree(accounts)
	for _, name := range before.Leaves() {
		old := before[name]
		if old.members > 0 && !after.TakesRequests(name) {
			return name
		}
		for a := after[name]; a != nil; a = a.parent {
			a.used.add(old.used.amounts(), 1)
			a.members += old.members
		}
	}
	tx.table.tree.Store(&after)
	return ""
}

// KindOf returns the name under which a resource is charged: "gpu" for "gpu/0".
func KindOf(resource string) string {
	if resource == "" || resource[len(resource)-1] > '9' { // the usual case, and much quicker to tell
		return resource
	}
	if rest := strings.TrimRight(resource, "0123456789"); len(rest) < len(resource) && len(rest) > 1 && strings.HasSuffix(rest, "/") {
		return rest[:len(rest)-1]
	}
	return resource
}

// charge adds, by kind, what members of a part take.
func (ts *totals) charge(p *Part, members int) {
	for _, each := range [...]Amounts{p.Role.Demands, p.Extra} {
		for _, resource := range each {
			ts.addOne(KindOf(resource.Name), resource.Value, members)
		}
	}
}

func (t *Table) charge(res *Reservation, p *Part, members int) {
	for a := t.Tree()[res.Request.Account()]; a != nil && !res.Outside; a = a.parent {
		a.used.charge(p, members)
		a.members += members
	}
}

// Use returns what is charged to an account. It is never nil.
func (r Reader) Use(name string) map[string]sdk.Amount {
	if a := r.table.Tree()[name]; a != nil && len(a.used) > 0 {
		return a.used.amounts().Map()
	}
	return map[string]sdk.Amount{}
}

// An Excess is a limit that would be passed.
type Excess struct {
	Account, Resource string
	Limit             sdk.Amount
	// Promised means that the limit is passed only together with what is promised.
	Promised bool
}

// Excess finds a limit that some parts would pass, if they were charged to an account.
func (r Reader) Excess(name string, parts []Part, w WhatIf, promises []Promise) (Excess, bool) {
	tree := r.table.Tree()
	if !tree.IsLimited(name) {
		return Excess{}, false
	}
	var wanted totals
	for i := range parts {
		wanted.charge(&parts[i], parts[i].Count)
	}
	assumed := newLoadChange(r.table)
	w.eachDifference(r.table, assumed.chargeAccounts)
	kept := r.Kept(promises, w)
	for a := tree[name]; a != nil; a = a.parent {
		for _, limit := range a.limit {
			want := wanted.get(limit.Name)
			used := SaturatingSum(a.used.get(limit.Name), assumed.inAccounts[a.name].get(limit.Name))
			if left := limit.Value - used; want > 0 && SaturatingSum(want, kept.InAccounts[a.name].Get(limit.Name)) > left {
				return Excess{a.name, limit.Name, sdk.Milli(limit.Value), want <= left}, true
			}
		}
	}
	return Excess{}, false
}
