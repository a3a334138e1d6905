package table

import (
	"iter"
	"maps"
	"reflect"
	"slices"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/sdk"
)

// This file lets one table follow another. The follower has no leases and no ttls, because the leader's changes tell of their ends.

// BearsOnDecisions is false for a change to a lease alone.
func (c *Change) BearsOnDecisions() bool { return c.Kind != LeaseRenewed && c.Kind != LeaseExtended }

// Kept returns a copy that stays valid for [Tx.Redo] after the update has ended.
func (c *Change) Kept() Change {
	kept := *c
	kept.newMetrics, kept.setMetrics = slices.Clone(c.newMetrics), maps.Clone(c.setMetrics)
	kept.factsBefore, kept.metricsBefore = nil, nil
	return kept
}

// CandidateEntries counts the labels, amounts, metrics and elements of sets that [Change.Kept] keeps of a candidate.
func (c *Change) CandidateEntries() int {
	entries := len(c.newMetrics) + len(c.setMetrics)
	if f := c.Facts; f != nil {
		entries += len(f.labels) + len(f.capacity) + len(f.used)
		for _, set := range f.sets {
			entries += len(set.Value)
		}
	}
	return entries
}

// Redo makes a change that another table has made from the same state.
// The function returns this table's own form of a request that is new to it.
func (tx *Tx) Redo(c *Change, now int64, adopt func(Request) Request) {
	switch c.Kind {
	case CandidatePut:
		tx.Describe(c.CandidateID, c.Facts)
	case CandidateRemoved:
		tx.Remove(c.CandidateID)
	case MetricsReplaced:
		tx.ReplaceMetrics(c.CandidateID, c.newMetrics, now)
	case MetricsSet:
		tx.SetMetrics(c.CandidateID, c.setMetrics, now, len(c.setMetrics)+len(tx.table.records[c.CandidateID].metrics))
	case MembersPlaced, MembersRestored:
		if c.Before == nil {
			tx.add(&Reservation{Request: adopt(c.After.Request), Parts: slices.Clone(c.After.Parts), Outside: c.After.Outside}, c.Kind)
		} else {
			tx.Grow(tx.Reservation(c.Before.Request.ID()), slices.Clone(c.Moved))
		}
	case MembersLeft:
		if own := tx.Reservation(c.Before.Request.ID()); c.After == nil {
			tx.Release(own, c.Cause)
		} else {
			tx.ReleasePart(own, countsAmong(own.Parts, c.Moved), c.Cause)
		}
	}
}

// countsAmong returns, for each of all parts, how many of its members some parts have.
func countsAmong(all, some []Part) []int {
	counts, onCandidate := make([]int, len(all)), map[string][]int{}
	for i, p := range all {
		onCandidate[p.Candidate] = append(onCandidate[p.Candidate], i)
	}
	for _, p := range some {
		for _, i := range onCandidate[p.Candidate] {
			if all[i].Role == p.Role && reflect.DeepEqual(all[i].Allocations, p.Allocations) {
				taken := min(p.Count, all[i].Count-counts[i])
				counts[i] += taken
				p.Count -= taken
			}
		}
	}
	return counts
}

// Contents is all that a table holds at one moment.
type Contents struct {
	candidates   []Candidate
	reservations []*Reservation
	tree         Tree
	promises     []Promise
}

// Contents copies no more than it must while the table is locked.
func (r Reader) Contents() Contents {
	reservations := slices.AppendSeq(make([]*Reservation, 0, len(r.table.reservations)), r.Reservations())
	return Contents{r.Candidates(), reservations, r.table.Tree(), r.Promises()}
}

// Clearing yields the changes that empty a table with these contents.
func (c Contents) Clearing() iter.Seq[*Change] {
	return func(yield func(*Change) bool) {
		for _, res := range c.reservations {
			if !yield(&Change{Kind: MembersLeft, Before: res, Cause: abi.CauseAborted}) {
				return
			}
		}
		for _, candidate := range c.candidates {
			if !yield(&Change{Kind: CandidateRemoved, CandidateID: candidate.ID}) {
				return
			}
		}
	}
}

// SetRules gives a table without reservations the accounts and the promises of the contents.
func (c Contents) SetRules(tx *Tx) {
	accounts := map[string]Account{}
	for name, a := range c.tree {
		own := Account{Limit: mapOf(a.limit, sdk.Milli)}
		if a.parent != nil {
			own.Parent = a.parent.name
		}
		accounts[name] = own
	}
	tx.SetAccounts(accounts)
	tx.SetPromises(c.promises)
}

// Filling yields the changes that give an empty table the candidates and the reservations of the contents.
func (c Contents) Filling() iter.Seq[*Change] {
	return func(yield func(*Change) bool) {
		for _, candidate := range c.candidates {
			if !yield(&Change{Kind: CandidatePut, CandidateID: candidate.ID, Facts: candidate.Facts}) ||
				!yield(&Change{Kind: MetricsReplaced, CandidateID: candidate.ID, newMetrics: candidate.Metrics}) {
				return
			}
		}
		slices.SortFunc(c.reservations, OldestFirst)
		for _, res := range c.reservations {
			if !yield(&Change{Kind: MembersRestored, After: res}) {
				return
			}
		}
	}
}
