package engine

import (
	"context"
	"slices"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine/internal/pool"
	"github.com/berth-scheduler/berth/engine/internal/table"
	"github.com/berth-scheduler/berth/sdk"
)

// A notice tells a stateful plugin that members of one role came or left.
type notice struct {
	step        *step
	reservation *table.Reservation
	role        *table.Role
	at          table.Location
	cause       abi.Cause // why they left, or 0 if they came
	now         int64
	retold      bool // it tells a new instance of a placement that was made earlier
}

// eachRole calls a function with a copy of the notice for each role that has some of the parts.
func (n notice) eachRole(t table.Reader, parts []table.Part, visit func(notice)) {
	roles := requestOf(n.reservation).roles
	for i := range roles {
		n.role = &roles[i]
		ofRole := parts
		if len(roles) > 1 {
			ofRole = slices.DeleteFunc(slices.Clone(parts), func(p table.Part) bool { return p.Role != n.role })
		}
		if len(ofRole) > 0 {
			n.at = t.Locate(ofRole)
			visit(n)
		}
	}
}

// A listener is what telling a plugin of notices needs. It belongs to whoever has the plugin's one slot.
type listener struct {
	view    table.View
	role    role
	subject subject
	source  source
	// suspect is the reservation whose placement last ended an instance.
	suspect *reservedRequest
}

// forget keeps an idle plugin from holding on to an engine.
func (l *listener) forget() {
	l.view.Close()
	l.source.forget()
	l.subject, l.role = subject{}, role{}
}

func (n *notice) Retold() bool { return n.retold }

func (n *notice) hook() abi.Hook {
	if n.cause == 0 {
		return abi.HookPlaced
	}
	return abi.HookReleased
}

func (n *notice) Tell(slot pool.Slot) error {
	l, r := &n.step.plugin.listener, requestOf(n.reservation)
	l.view.OpenAt(n.at.Layout)
	defer l.forget()

	seen := r.request.seenAs(n.role.Name)
	l.role = role{request: seen, demands: n.role.Demands, remaining: seen.Members()}
	l.subject = subject{view: &l.view, role: &l.role, now: n.now}
	l.source.subject = &l.subject
	q := &question{step: n.step, hook: n.hook(), batch: batch{rows: n.at.Rows}, affected: n.at.Members, cause: n.cause, retold: n.retold}
	toldOfPlacement := false
	err := l.source.call(context.Background(), slot, q, func(in *sdk.Instance, b *sdk.Batch) error {
		if n.cause != 0 {
			return in.ReleaseListener.Released(b, n.cause)
		}
		toldOfPlacement = true
		return in.PlacementListener.Placed(b)
	})

	// A reservation that has ended two instances in a row is kept from the plugin.
	// Otherwise no instance could get past it for as long as it lives.
	if toldOfPlacement && slot.InstanceEnded() {
		if l.suspect == r {
			n.step.engine.notifier.conceal(r, n.step.plugin)
		}
		l.suspect = r
	}
	return err
}
