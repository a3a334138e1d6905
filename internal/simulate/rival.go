package simulate

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
)

const (
	examples = 5
	// noise is the largest gap between scores that the order of a sum could make.
	noise = 1e-9
)

// A rival is the second profile. It is asked for a dry run of each decision that the first profile makes, in the same state.
type rival struct {
	scheduler *berth.Scheduler
	from, to  side
	change    Change
	causes    map[Culprit]int
	// behind has the changes to the first profile's reservations that the rival has not made yet.
	behind []engine.Event
}

// A side is one profile's view of the decision at hand.
type side struct {
	profile  string
	decision berth.Decision
	all      *engine.Ranking
	// The comparison is about one role at a time. A request without roles has one.
	role       string
	ranking    *engine.Ranking
	placements []berth.Placement
}

func (s *side) turnTo(role string) {
	s.role, s.ranking, s.placements = role, s.all.OfRole(role), s.decision.Placements
	if role != "" {
		s.placements = slices.DeleteFunc(slices.Clone(s.placements), func(p berth.Placement) bool { return p.Role != role })
	}
}

func newRival(from, to string, ranking *engine.Ranking) *rival {
	return &rival{from: side{profile: from, all: ranking}, to: side{profile: to, all: new(engine.Ranking)}, causes: map[Culprit]int{}, change: Change{From: from, To: to, Examples: []Difference{}}}
}

// follow has the rival note the reservations of the first profile's scheduler.
func (r *rival) follow(first *berth.Scheduler) {
	first.Subscribe(func(events []engine.Event) { r.behind = append(r.behind, events...) }, engine.EventPlaced, engine.EventRestored, engine.EventReleased)
}

// catchUp may be called on nil. No call in it can fail, because both schedulers have had the same state.
func (r *rival) catchUp() {
	if r == nil {
		return
	}
	for _, e := range r.behind {
		_ = r.scheduler.Release(e.RequestID) // a gang that is repaired is there already
		if e.Reservation != nil {
			reservation := *e.Reservation
			if reservation.Request.Profile == r.from.profile {
				reservation.Request.Profile = r.to.profile
			}
			_ = r.scheduler.Restore(reservation)
		}
	}
	r.behind = nil
}

// compare asks the rival about a request that the first profile has just decided.
// Neither the rival nor the fleet may have heard of that decision yet.
func (r *rival) compare(ctx context.Context, request berth.Request, options []engine.Option, made berth.Decision, f *fleet) {
	r.from.decision = made
	r.to.decision, _ = r.scheduler.Schedule(ctx, request, append(slices.Clip(options), berth.DryRun(), engine.RankInto(r.to.all))...) // the status tells of an error
	r.change.Decisions++
	tied := false
	for _, role := range r.rolesToCompare(&request) {
		r.from.turnTo(role)
		r.to.turnTo(role)
		a, b := r.from.placements, r.to.placements
		dropped, added := firstDifference(a, b)
		if made.Status != r.to.decision.Status || !maps.Equal(choices(a), choices(b)) || dropped != "" && !r.isTie(dropped, added, f) {
			r.differ(dropped, added)
			return
		}
		tied = tied || dropped != ""
	}
	if tied {
		r.change.Ties++
	}
}

// rolesToCompare lists the roles in the order in which they are placed. If one role was refused, that is the one that matters.
func (r *rival) rolesToCompare(request *berth.Request) (names []string) {
	if refusal := cmp.Or(r.to.decision.Refusal, r.from.decision.Refusal); refusal != nil && refusal.Role != "" {
		return []string{refusal.Role}
	}
	roles := request.AllRoles()
	slices.SortStableFunc(roles, func(a, b berth.Role) int { return a.Count - b.Count })
	for _, role := range roles {
		names = append(names, role.Name)
	}
	return names
}

func (r *rival) isTie(dropped, added string, f *fleet) bool {
	a, b, whole := r.from.placements, r.to.placements, r.from.decision.Placements
	isGang := len(whole) > 1 || whole[0].Count > 1
	// Without scorers all totals are equal, which says nothing of the picks.
	return r.from.asGood(a, b) && r.to.asGood(a, b) && (r.from.scored(added) || r.to.scored(added) || f.alike(dropped, added)) &&
		(!isGang || maps.Equal(f.domains(whole), f.domains(r.to.decision.Placements)))
}

func (r *rival) differ(dropped, added string) {
	cause := r.blame(dropped, added)
	r.causes[cause]++
	r.change.Differ++
	if len(r.change.Examples) < examples {
		r.change.Examples = append(r.change.Examples, Difference{cause, r.from.explained(dropped, added), r.to.explained(dropped, added)})
	}
}

// firstDifference names a candidate that has more members in a, and one that has more in b.
func firstDifference(a, b []berth.Placement) (dropped, added string) {
	surplus := make(map[string]int, len(a))
	for _, p := range a {
		surplus[p.Candidate] += p.Count
	}
	for _, p := range b {
		surplus[p.Candidate] -= p.Count
	}
	for _, p := range slices.Backward(slices.Concat(a, b)) {
		if surplus[p.Candidate] > 0 {
			dropped = p.Candidate
		} else if surplus[p.Candidate] < 0 {
			added = p.Candidate
		}
	}
	return dropped, added
}

// choices counts the members by the alternative that each of their claims got.
func choices(placements []berth.Placement) (counts map[[2]string]int) {
	for _, p := range placements {
		for claim, allocation := range p.Allocations {
			if counts == nil {
				counts = map[[2]string]int{}
			}
			counts[[2]string{claim, allocation.Choice}] += p.Count
		}
	}
	return counts
}

func (s *side) scored(candidate string) bool {
	v, _ := s.ranking.Verdict(candidate)
	return len(v.Scores) > 0
}

// asGood reports whether the side gives the members of two placements the same totals.
func (s *side) asGood(a, b []berth.Placement) bool {
	totals := func(placements []berth.Placement) (all []float64) {
		for _, p := range placements {
			total, survived := s.ranking.Total(p.Candidate)
			if !survived {
				total = math.NaN()
			}
			all = append(all, slices.Repeat([]float64{total}, p.Count)...)
		}
		slices.Sort(all)
		return all
	}
	return slices.EqualFunc(totals(a), totals(b), func(x, y float64) bool { return math.Abs(x-y) <= noise })
}

// blame finds what makes the rival prefer the added candidate to the dropped one.
// A candidate is empty if its side placed nothing.
func (r *rival) blame(dropped, added string) Culprit {
	from, to := &r.from, &r.to
	oldByFrom, _ := from.ranking.Verdict(dropped)
	newByFrom, _ := from.ranking.Verdict(added)
	oldByTo, _ := to.ranking.Verdict(dropped)
	newByTo, _ := to.ranking.Verdict(added)
	switch {
	case to.decision.Status == berth.StatusError:
		return Culprit{Profile: to.profile, Role: "error"}
	case from.decision.Status == berth.StatusError:
		return Culprit{Profile: from.profile, Role: "error"}
	case oldByTo.RejectedBy != "":
		return Culprit{to.profile, "filter", oldByTo.RejectedBy}
	case newByFrom.RejectedBy != "":
		return Culprit{from.profile, "filter", newByFrom.RejectedBy}
	case dropped == "" && added == "":
		return Culprit{Profile: to.profile, Role: "allocation"}
	case dropped == "":
		return Culprit{Profile: from.profile, Role: "picker"}
	case oldByTo.Total == nil || newByTo.Total == nil || *newByTo.Total < *oldByTo.Total-noise:
		return Culprit{Profile: to.profile, Role: "picker"}
	case oldByFrom.Total != nil && newByFrom.Total != nil && *newByFrom.Total > *oldByFrom.Total+noise:
		return Culprit{Profile: from.profile, Role: "picker"}
	}
	before, after := pulls(oldByFrom, newByFrom), pulls(oldByTo, newByTo)
	if scorer := strongest(after, before, 1); scorer != "" {
		return Culprit{to.profile, "scorer", scorer}
	}
	if scorer := strongest(before, after, -1); scorer != "" && len(after) > 0 { // it held the request where it was
		return Culprit{from.profile, "scorer", scorer}
	}
	return Culprit{Profile: to.profile, Role: "picker"}
}

// pulls gives, by scorer, how much it prefers the second candidate.
func pulls(first, second engine.Verdict) map[string]float64 {
	gaps := make(map[string]float64, len(second.Scores))
	for name, s := range second.Scores {
		gaps[name] = s.Weight * (s.Score - first.Scores[name].Score)
	}
	return gaps
}

// strongest looks at the scorers that pull in a direction, and names the one whose pull most exceeds its pull in the other profile.
func strongest(own, other map[string]float64, direction float64) (name string) {
	most := noise
	for _, scorer := range slices.Sorted(maps.Keys(own)) {
		if more := direction * (own[scorer] - other[scorer]); direction*own[scorer] > noise && more > most {
			name, most = scorer, more
		}
	}
	return name
}

func (s *side) explained(candidates ...string) berth.Decision {
	d := s.decision
	d.Explain = &engine.Explanation{Candidates: []engine.Verdict{}, Role: s.role}
	for _, id := range candidates {
		if v, seen := s.ranking.Verdict(id); seen {
			d.Explain.Candidates = append(d.Explain.Candidates, v)
		}
	}
	total := func(v engine.Verdict) float64 { return *cmp.Or(v.Total, new(-1.0)) }
	slices.SortStableFunc(d.Explain.Candidates, func(a, b engine.Verdict) int { return cmp.Compare(total(b), total(a)) })
	return d
}

func (r *rival) result() *Change {
	c := r.change
	c.Share, c.Causes = rounded(float64(c.Differ)/float64(max(c.Decisions, 1))), []Cause{}
	for culprit, count := range r.causes {
		c.Causes = append(c.Causes, Cause{culprit, count})
	}
	slices.SortFunc(c.Causes, func(a, b Cause) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Role, b.Role), cmp.Compare(a.Plugin, b.Plugin), cmp.Compare(a.Profile, b.Profile))
	})
	return &c
}
