package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-scheduler/berth/engine/internal/table"
)

// A Shadow is a profile that is asked about another's requests too, and is never obeyed.
//
// It decides later, in [Engine.RunShadows], on a copy of the state as the live decision saw it. It draws the
// same random numbers, so a tie that both profiles break is no difference. Its stateful plugins hear of the live placements.
// It is not asked about dry runs or repeats, nor about requests that a canary decides.
type Shadow struct {
	// Name stands for it in reports. Label is the profile that observers are told for its decisions and plugins.
	Name, Label string
	// Profile needs plugins of its own. One that it shares with a live profile could hold that up, and must not be stateful.
	// Its own canary and shadow are ignored.
	Profile Profile
}

// A ShadowReport tells how a shadow differs from its profile. It starts afresh when either of the two changes.
type ShadowReport struct {
	Profile string    `json:"profile"`
	Shadow  string    `json:"shadow"`
	Since   time.Time `json:"since"`
	// Compared includes Different, which includes Failed. The shadow has failed if it ended in an error
	// or had to skip a plugin, and the live profile did neither.
	Compared  int64 `json:"compared"`
	Different int64 `json:"different"`
	Failed    int64 `json:"failed"`
	// Skipped counts the decisions that were not compared. The shadow was behind, or the state changed during the live decision.
	Skipped int64 `json:"skipped"`
	// Examples has the latest differences, newest first.
	Examples []Difference `json:"examples"`
}

// A Difference is one request that a profile and its shadow have decided differently.
type Difference struct {
	Time    time.Time `json:"time"`
	Request string    `json:"request"`
	Live    Outcome   `json:"live"`
	Shadow  Outcome   `json:"shadow"`
}

// An Outcome is one side of a [Difference].
type Outcome struct {
	Status Status `json:"status"`
	Reason string `json:"reason,omitempty"`
	// Placements has the first few of the placements that the other side lacks.
	Placements []Placement `json:"placements,omitempty"`
	Warnings   []string    `json:"warnings,omitempty"`
}

const (
	// MaxShadowExamples is how many differences a report keeps.
	MaxShadowExamples = 10
	// placementsInExample keeps the example of a large gang short.
	placementsInExample = 8
)

// Shadows reports on each profile that has a shadow, sorted by name.
func (e *Engine) Shadows() []ShadowReport {
	reports, profiles := []ShadowReport{}, e.profiles.Load().byName
	for _, name := range slices.Sorted(maps.Keys(profiles)) {
		if t := profiles[name].tally; t != nil {
			t.mu.Lock()
			report := t.report
			report.Skipped, report.Examples = t.skipped.Load(), append([]Difference{}, report.Examples...)
			t.mu.Unlock()
			reports = append(reports, report)
		}
	}
	return reports
}

// A tally counts for one profile and its shadow.
type tally struct {
	skipped atomic.Int64 // live cycles add to it, so it takes no lock
	mu      sync.Mutex
	report  ShadowReport
}

// keepTallies gives each profile with a shadow the tally of an earlier set, if neither has changed since, or else a new one.
func (set *profileSet) keepTallies(earlier *profileSet, now time.Time) {
	for name, p := range set.byName {
		shadow := p.definition.Shadow
		if shadow == nil {
			continue
		}
		if old := earlier.byName[name]; old != nil && old.tally != nil && old.definition.decidesLike(p.definition) &&
			old.definition.Shadow.Name == shadow.Name && old.definition.Shadow.Profile.decidesLike(shadow.Profile) {
			p.tally = old.tally
		} else {
			p.tally = &tally{report: ShadowReport{Profile: name, Shadow: shadow.Name, Since: now.UTC()}}
		}
	}
}

// A comparison is a live decision that waits for its shadow's.
type comparison struct {
	tally   *tally
	request *Request
	options Option
	moment  moment
	posted  time.Time // by the real clock
	// The live outcome. Its placements are still in the table's form.
	live       Outcome
	parts      []table.Part
	liveFailed bool
}

// A moment is what a cycle's plugins can read besides the state and the request.
type moment struct {
	now  int64
	seed uint64
}

func (c *comparison) count(shadow *Decision, shadowFailed bool) {
	placements := publicPlacements(c.parts)
	live, other := c.live, Outcome{Status: shadow.Status, Reason: shadow.Reason, Warnings: shadow.Warnings}
	live.Placements, other.Placements = unmatched(placements, shadow.Placements), unmatched(shadow.Placements, placements)
	failed := shadowFailed && !c.liveFailed

	c.tally.mu.Lock()
	defer c.tally.mu.Unlock()
	report := &c.tally.report
	report.Compared++
	if failed {
		report.Failed++
	}
	if failed || live.Status != other.Status || len(live.Placements)+len(other.Placements) > 0 {
		report.Different++
		earlier := report.Examples[:min(len(report.Examples), MaxShadowExamples-1)]
		report.Examples = slices.Insert(earlier, 0, Difference{time.Unix(0, c.moment.now).UTC(), c.request.ID, live, other})
	}
}

// unmatched returns the first few placements that others don't have. Scores and order don't matter.
func unmatched(placements, others []Placement) (rest []Placement) {
	type kind struct {
		role, candidate, allocations string
		count                        int
	}
	kindOf := func(p Placement) kind {
		k := kind{role: p.Role, candidate: p.Candidate, count: p.Count}
		if len(p.Allocations) > 0 {
			k.allocations = fmt.Sprint(p.Allocations) // it sorts the keys
		}
		return k
	}
	matched := make(map[kind]bool, len(others))
	for _, p := range others {
		matched[kindOf(p)] = true
	}
	for _, p := range placements {
		if len(rest) < placementsInExample && !matched[kindOf(p)] {
			rest = append(rest, p)
		}
	}
	return rest
}

// shadowed is what a live cycle notes for its shadow. Feed is nil if there is nothing to tell it.
type shadowed struct {
	feed        *shadowFeed
	changesSeen uint64
	seed        uint64
}

// noteStateForShadow must come before an attempt's first look at the table.
func (c *cycle) noteStateForShadow() {
	if c.profile.tally == nil || c.options.dryRun {
		return
	}
	feed := &c.engine.shadows.feed
	c.shadowed = shadowed{feed: feed, changesSeen: feed.changes.Load(), seed: rand.Uint64()}
	c.sharedSeed = &c.shadowed.seed
}

// tellShadow has the shadow asked about the attempt that has just ended. If that has reserved, its update must still be under way.
// Kept is a copy of the request that never changes, or nil if there is none yet.
func (c *cycle) tellShadow(kept *Request, live Outcome, parts []table.Part) {
	noted := c.shadowed
	if noted.feed == nil {
		return
	}
	c.shadowed.feed = nil
	if !noted.feed.hasRoomToCompare() {
		c.profile.tally.skipped.Add(1)
		return
	}
	if kept == nil {
		kept = new(c.asked.Clone())
	}
	noted.feed.addComparison(noted.changesSeen, &comparison{
		tally: c.profile.tally, request: kept, moment: moment{c.now, noted.seed}, posted: time.Now(),
		live: live, parts: parts, liveFailed: c.hasFailed(live.Status),
		options: Option{dryRun: true, offeredSpec: c.options.offeredSpec, growing: c.options.growing, promises: c.options.promises},
	})
}

// tellShadowOfFailure leaves out the errors that are not the profile's doing.
func (c *cycle) tellShadowOfFailure(d *Decision, err error) {
	if c.shadowed.feed != nil && d.Status != StatusPlaced && c.ctx.Err() == nil && !errors.Is(err, ErrConflict) && !errors.Is(err, ErrNotFound) {
		c.tellShadow(nil, Outcome{Status: d.Status, Reason: d.Reason}, nil)
	}
}

// decideAsShadow runs on the engine that has the copy of the state.
func (e *Engine) decideAsShadow(ctx context.Context, live *comparison) (d Decision, failed bool) {
	began := time.Now()
	e.withCycle(ctx, live.request, func(c *cycle) {
		c.now, c.sharedSeed = live.moment.now, &live.moment.seed
		d, _ = c.run([]Option{live.options}, began) // the status tells of an error
		failed = c.hasFailed(d.Status)
	})
	return d, failed
}

func (c *cycle) hasFailed(status Status) bool { return status == StatusError || len(c.skipped) > 0 }
