package engine

import (
	"cmp"
	"fmt"

	"github.com/berth-scheduler/berth/engine/internal/pool"
)

// rejections records why one round has rejected candidates.
type rejections struct {
	candidates int // that the round began with
	causes     []cause
	// byRow is filled only if listing is set, which is for a round that is kept.
	byRow   []rejection
	listing bool
}

// A cause is a [Cause] whose text is put together only if someone will read it.
type cause struct {
	by       string
	text     string // as the plugin gave it
	resource string // in place of the text, if there is too little of it
	liftedBy Lift
	count    int
}

type rejection struct {
	row   uint32
	cause int // its index
}

func (k cause) withText(text string) cause {
	k.text = text
	return k
}

func (k cause) sameAs(other cause) bool {
	return k.resource == other.resource && k.text == other.text && k.by == other.by && k.liftedBy == other.liftedBy
}

func (k cause) reason() string {
	if k.resource != "" {
		return "insufficient " + pool.OneLine(k.resource)
	}
	return cmp.Or(pool.OneLine(k.text), "rejected by "+k.by)
}

func (k cause) public() Cause {
	return Cause{By: k.by, Reason: k.reason(), Resource: k.resource, Candidates: k.count, LiftedBy: k.liftedBy}
}

func insufficient(resource string) cause {
	return cause{by: RejectedByCapacity, resource: resource, liftedBy: LiftLoad}
}

func (r *rejections) reset(candidates int, listing bool) {
	*r = rejections{candidates: candidates, causes: r.causes[:0], byRow: r.byRow[:0], listing: listing}
}

// index returns the place of a cause, and adds the cause if it is new.
func (r *rejections) index(k cause) int {
	const recent = 16 // equal causes are merged in the end, so a short search is enough
	for i := len(r.causes) - 1; i >= max(len(r.causes)-recent, 0); i-- {
		if r.causes[i].sameAs(k) {
			return i
		}
	}
	k.count = 0
	r.causes = append(r.causes, k)
	return len(r.causes) - 1
}

func (r *rejections) reject(row uint32, cause int) {
	r.causes[cause].count++
	if r.listing {
		r.byRow = append(r.byRow, rejection{row, cause})
	}
}

// causesByCount returns the causes for which candidates were rejected, the commonest first.
func (r *rejections) causesByCount() []Cause {
	var causes []Cause
	for _, k := range r.causes {
		if k.count > 0 {
			causes = append(causes, k.public())
		}
	}
	return mergeCauses(causes, func(c Cause) [2]string { return [2]string{c.By, c.Reason} })
}

// refuse ends the cycle with the status unschedulable, for causes that are about the present role.
func (c *cycle) refuse(fitted int, causes ...Cause) refusedError {
	for i := range causes {
		if k := &causes[i]; k.By == RejectedByCapacity && k.Resource != "" && c.view.HasOnlyAsDevices(k.Resource) {
			k.Reason += fmt.Sprintf(" (candidates have only numbered ones, such as %s/0; ask for those in spec.devices)", pool.OneLine(k.Resource))
		}
	}
	return refusedError{&Refusal{
		Seq: c.lastEventSeen, Members: c.asked.Members(), Fitted: fitted, Candidates: c.rejections.candidates, Causes: causes,
		ReadMetrics: c.premises.metrics, ReadDetails: c.premises.details, ComparedAll: c.premises.comparedAll, Role: c.booked.Name,
	}}
}

// refuseWhole is for a cause that is about no single role.
func (c *cycle) refuseWhole(why Cause) refusedError {
	refused := c.refuse(0, why)
	refused.Role = ""
	return refused
}
