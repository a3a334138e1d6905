package engine

import (
	"github.com/berth-scheduler/berth/engine/internal/table"
	"github.com/berth-scheduler/berth/sdk"
)

// This file is the cycle, from top to bottom. The details of each step are in the file
// that is named after it. schedule.go starts a cycle, and repeats it if it loses a race.
// arrange.go runs the rounds for a request with several roles, and incremental.go runs a round on only the rows that have changed.

// A batch is the candidates that are still in the running. A step takes a batch, and returns it with
// candidates dropped, or with limits or totals added. It may reuse the memory of the batch that it was given.
type batch struct {
	rows []uint32 // ascending
	// Each of these is empty, or has an element for each row.
	limits []uint32 // the most members that plugins let the candidate take
	totals []float64
}

// only returns a batch of the one candidate at an index.
func (b batch) only(index int) batch { return batch{rows: b.rows[index : index+1]} }

// attempt places every member, and then reserves them all.
func (c *cycle) attempt() (err error) {
	c.beginAttempt()
	if !c.explainingRound() { // a limit is checked again at the end, so this only saves the work
		if err := c.checkLimitsNow(c.unplacedParts()); err != nil {
			return err
		}
	}
	if len(c.roles) == 1 {
		err = c.placeRole()
	} else {
		err = c.search.noteLengthIn(c.placeRoles())
	}
	if err != nil {
		return err
	}
	return c.reserve()
}

// placeRole places the members that are alike, in as many rounds as it takes.
func (c *cycle) placeRole() error {
	defer c.returnLeaderboard()
	for ; c.remaining > 0; c.round++ {
		survivors, err := c.contenders()
		if err != nil {
			return err
		}
		if len(survivors.rows) == 0 {
			return c.refuse(c.placed(), c.rejections.causesByCount()...)
		}
		picks, err := c.pick(survivors)
		if err != nil {
			return err
		}
		if err := c.allocate(survivors, picks); err != nil {
			return err
		}
	}
	return nil
}

// evaluate returns the candidates that could take a member, with their totals.
func (c *cycle) evaluate() (batch, error) { return c.assess(c.openCandidates()) }

func (c *cycle) assess(open batch) (b batch, err error) {
	if err := c.ctx.Err(); err != nil {
		return b, err
	}
	if b, err = c.fit(open); err != nil {
		return b, err
	}
	if b, err = c.filter(b); err != nil {
		return b, err
	}
	if b, err = c.score(b); err != nil {
		return b, err
	}
	c.explain(b)
	return b, nil
}

// fit keeps the candidates that have room for one member.
func (c *cycle) fit(open batch) (batch, error) {
	b := c.dropPromised(open)
	for _, demand := range c.demands {
		b = c.keepWithRoom(b, demand.Name, demand.Value)
	}
	b = c.keepUnderLimits(b)
	if c.round == 1 && c.begun() && c.recording != changedRows { // before a gang's second round, check that the rest can fit at all
		return b, c.checkTotalRoom(b)
	}
	return b, nil
}

// filter lets each filter see the survivors of the one before. A filter rejects candidates, or limits their room.
func (c *cycle) filter(b batch) (batch, error) {
	c.loadFilters = c.loadFilters[:0]
	for _, s := range c.profile.filters {
		if len(b.rows) == 0 {
			break
		}
		verdicts, answer, err := c.verdictsOf(s, b)
		if err != nil {
			return b, err
		}
		if answer.read.Load || answer.read.domains || answer.read.comparesAll {
			c.loadFilters = append(c.loadFilters, loadFilter{step: s, gaveRoom: len(verdicts.Room) > 0, comparesAll: answer.read.comparesAll})
		}
		if c.hopeful && answer.read.comparesAll {
			continue
		}
		byThisFilter := cause{by: s.Plugin, liftedBy: answer.liftedBy(s)}
		b = c.dropRejected(b, verdicts, byThisFilter)
		b = c.limitRoom(b, verdicts.Room, byThisFilter)
	}
	return b, nil
}

// score gives each survivor a total: the weighted mean of the scorers that answer.
// Each scorer's scores are normalized, then clamped to its range, and then weighed.
func (c *cycle) score(b batch) (batch, error) {
	totals := c.totals.reset(len(b.rows))
	c.scored = c.scored[:0]
	if len(b.rows) == 0 {
		return b, nil
	}
	for _, s := range c.profile.scorers {
		scores, err := c.normalizedScoresOf(s, b)
		if err != nil {
			return b, err
		}
		if scores == nil { // it abstained, or was skipped
			continue
		}
		usable, err := c.clamp(s, scores)
		if err != nil {
			return b, err
		}
		if usable {
			totals.add(scores, s.weight)
		}
	}
	b.totals = totals.mean()
	return b, nil
}

// pick returns at least one pick, each within its candidate's room. A picker that needs only the best
// candidates gets just those. Without a picker, or if the picker gives no answer, one member goes to the highest total.
func (c *cycle) pick(all batch) (picks *sdk.Picks, err error) {
	b := c.shortened(all)
	if s := c.profile.picker; s != nil {
		picks, err = c.askPicker(s, b)
	}
	if picks == nil && err == nil {
		picks = &c.picks
		picks.Reset()
		picks.Place(c.highestTotal(c.treeOver(b.totals)), 1)
		err = c.checkPicks(b, picks)
	}
	if err == nil && len(b.rows) < len(all.rows) {
		c.pointPicksAtBatch()
	}
	return picks, err
}

// allocate grants the picked members their room, with what the allocators add to each. If one member is
// refused, the whole pick is taken back, because a picker's placements may make sense only
// together. The next round then picks again, with a lower limit on that candidate.
func (c *cycle) allocate(b batch, picks *sdk.Picks) error {
	grantsBefore := len(c.grants)
	for _, pick := range picks.Placed {
		refused, err := c.grantPick(b, pick, grantsBefore)
		if err != nil {
			return err
		}
		if refused {
			c.takeBack(grantsBefore)
			return c.afterRefusedPick(b)
		}
	}
	c.dropLimitsThatMayGrow()
	if grantsBefore == 0 && len(c.roles) == 1 { // only the first pick that stands gives fallbacks
		c.fallbacks = nil
		for _, index := range picks.Fallbacks {
			c.fallbacks = append(c.fallbacks, c.view.ID(b.rows[index]))
		}
	}
	return nil
}

// reserve books all that the cycle has granted, or nothing if the cycle has lost a race.
func (c *cycle) reserve() error {
	if err := c.ctx.Err(); err != nil {
		return err
	}
	if err := c.checkSpec(StatusPlaced); err != nil {
		return err
	}
	parts := c.mergedGrants()
	c.placements = publicPlacements(parts)
	if c.options.dryRun {
		return c.checkLimitsNow(parts)
	}
	res := c.newReservation(parts)
	return c.commitInTurn(func(tx *table.Tx, _ int64) error {
		existing := tx.Reservation(c.request.ID)
		if existing != nil && !c.options.growing {
			return c.answerRepeat(existing)
		}
		if !tx.StillAllows(c.view, c.premises.Premises, c.promisesIn(tx.Reader)) || c.premises.pluginHasUnheardNotices() {
			return errLostRace
		}
		if err := checkQueue(c.engine.table, c.request.queue()); err != nil { // a reload may have removed it
			return err
		}
		if err := c.checkLimits(tx.Reader, parts); err != nil {
			return err
		}
		if c.options.growing {
			return c.grow(tx, existing, parts)
		}
		if c.request.TTL > 0 { // the lease runs from now, however long the cycle took
			res.Lease = leaseFor(c.request.TTL, c.engine.now())
		}
		tx.Add(res)
		c.tellShadow(&requestOf(res).request, Outcome{Status: StatusPlaced}, parts)
		return nil
	})
}
