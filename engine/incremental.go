package engine

import (
	"slices"

	"github.com/berth-scheduler/berth/engine/internal/cache"
	"github.com/berth-scheduler/berth/engine/internal/splitmix"
	"github.com/berth-scheduler/berth/engine/internal/table"
	"github.com/berth-scheduler/berth/engine/internal/tournament"
)

// A round for a shape that repeats costs only what has changed. The usual steps run on the changed rows,
// their outcomes go into the shape's leaderboard, and the picker gets the best of that.

// A recording says which rows the round under way has, if its outcomes are to be kept.
type recording uint8

const (
	notRecording recording = iota
	changedRows
	allRows
	// allRowsAgain is for a leaderboard that could not be kept up to date. That may well happen again, so
	// the plugins' own results are kept too. For example, a filter on labels is not asked again when a metric moves a bound.
	allRowsAgain
	allRowsAsACheck
)

// A loan is a cycle's hold on a leaderboard, from the first round of a role to the last.
type loan struct {
	cache.Loan[leaderboard]
	// asked is set once the cache has been asked for one, whether or not it had any.
	asked bool
	// touchesSeen is how far the leaderboard has followed the view's tentative room.
	touchesSeen table.Touches
}

// contenders returns the survivors that the picker needs, with their totals. That may be all survivors.
func (c *cycle) contenders() (batch, error) {
	if c.borrowLeaderboard() {
		if b, served, err := c.fromLeaderboard(c.loan.Value); served || err != nil {
			return b, err
		}
	}
	return c.evaluate()
}

// borrowLeaderboard reports whether the round can use one.
func (c *cycle) borrowLeaderboard() bool {
	if len(c.roles) > 1 || len(c.limits) > 0 || len(c.skipped) > 0 || c.explainingRound() {
		return false
	}
	if !c.loan.asked {
		c.loan.asked = true
		if rows := c.view.RowCount(); c.leaderboardCouldHelp(rows) {
			c.loan.Loan = cache.Borrow[leaderboard](&c.cache, &c.profile.cacheUser, bytesPerRow*rows)
		}
	}
	l := c.loan.Value
	return l != nil && !l.useless && (!l.read.count || !c.begun()) // the count is part of the shape, but it falls from round to round
}

func (c *cycle) leaderboardCouldHelp(rows int) bool {
	const minRows = 128 // with fewer, a plugin's call costs about the same for all rows as for one
	p := c.profile
	if rows < minRows || p.shortlistLength() == 0 || p.misjudged.Load() ||
		c.options.pastCordons || c.request.Only != nil || len(c.request.Exclude) > 0 || c.view.AssumedRows() > rows/8 {
		return false
	}
	return !slices.ContainsFunc(p.filters, func(f *step) bool { return !f.pure() && !f.idleFor(c.request) }) &&
		!slices.ContainsFunc(p.scorers, func(s *scorer) bool {
			return !s.idleFor(c.request) && (!s.pure() || s.normalizeHook && !s.plugin.manifest.NormalizeByBounds)
		})
}

func (c *cycle) returnLeaderboard() {
	if l := c.loan.Value; l != nil {
		l.stale, l.tentative = append(l.stale, l.tentative...), l.tentative[:0]
		c.loan.End()
	}
	c.loan = loan{}
}

// fromLeaderboard is [cycle.contenders], unless it reports that the round has to do without the leaderboard.
func (c *cycle) fromLeaderboard(l *leaderboard) (b batch, served bool, err error) {
	user := &c.profile.cacheUser
	checking := l.ready && user.DueForCheck(len(l.outcomes.Values()))
	if checking { // so that there is at least one outcome from a small batch
		l.stale = append(l.stale, uint32(splitmix.Mix(user.Uses())%uint64(l.validAt.Rows)))
	}
	if l.ready {
		l.ready, err = c.updateLeaderboard(l)
	}
	if err != nil || l.useless || len(c.skipped) > 0 {
		return b, false, err
	}
	user.NoteUse(l.ready)
	if !l.ready || checking {
		b, err = c.rebuildLeaderboard(l)
		return b, true, err
	}
	if c.round == 1 && c.begun() && l.survivors < c.remaining { // fit has to add up the room of all
		return b, false, nil
	}

	c.premises.add(l.readByFilters, nil)
	c.loadFilters = c.loadFilters[:0]
	c.rejections.reset(l.survivors, false)
	for _, k := range l.causes {
		c.rejections.candidates += k.count
	}
	if l.survivors == 0 {
		c.rejections.causes = append(c.rejections.causes, l.causes...)
		return b, true, nil
	}
	b = c.drawShortlist(&l.outcomes, l.survivors)
	if l.gaveRoom || l.readByFilters.Load && c.remaining > 1 { // the pick needs more of the filters than is kept
		again, err := c.filter(b)
		if err != nil || len(again.rows) < len(b.rows) {
			return b, false, err
		}
		b.limits = again.limits
	}
	for _, r := range l.scorers {
		c.reportClamped(r.scorer, r.clamped.count)
	}
	return b, true, nil
}

// updateLeaderboard runs a round on the rows that have changed. It reports false if the leaderboard has to be built again.
func (c *cycle) updateLeaderboard(l *leaderboard) (ready bool, err error) {
	if few := c.collectChanges(l); !few || len(l.stale) == 0 {
		return few, nil
	}
	b, lasting, err := c.record(l, changedRows, l.stale)
	if err != nil || !lasting {
		return lasting, err // after an error the rows are still stale, and the next cycle tries them again
	}
	c.buffers.outcomes = l.uncount(l.stale, c.buffers.outcomes)
	switch {
	case l.survivors == 0: // the round had all that there are
		l.adopt(c.scored)
	case len(b.rows) == 0 && l.hasBounds(): // the rows that had the bounds were in the round, and none has survived
		return false, nil
	case len(b.rows) > 0 && !l.agreesWith(c.scored):
		return false, nil
	}
	for _, row := range c.buffers.removed {
		l.outcomes.Set(int(row), tournament.Out)
	}
	l.useless = !l.enter(b, &c.rejections, func(row uint32, outcome float64) { l.outcomes.Set(int(row), outcome) })
	l.mark(b.rows, c.scored)
	l.stale = l.stale[:0]
	return true, nil
}

// collectChanges leaves in l.stale, ascending, the rows that a round has to run on. It reports false if that is most rows.
func (c *cycle) collectChanges(l *leaderboard) (few bool) {
	which := table.Changes{Load: l.read.Load || len(c.demands) > 0, Metrics: l.read.Metrics}
	most := l.validAt.Rows / 3
	l.validAt, few = c.view.ChangedRows(l.validAt, which, most, func(row uint32) { l.stale = append(l.stale, row) })
	c.loan.touchesSeen = c.view.TentativeRows(c.loan.touchesSeen, func(row uint32) { l.stale, l.tentative = append(l.stale, row), append(l.tentative, row) })
	if !few || len(l.stale) > most || l.read.Metrics != 0 && c.cache.MetricsExpire {
		return false
	}
	if len(l.stale) > 0 {
		l.extend(l.validAt.Rows)
		l.stale = c.buffers.sorter.SortedSet(l.stale, l.validAt.Rows)
		if withBounds := l.appendBounds(l.stale); len(withBounds) > len(l.stale) {
			l.stale = c.buffers.sorter.SortedSet(withBounds, l.validAt.Rows)
		}
	}
	return true
}

// rebuildLeaderboard runs a round on all rows. If the leaderboard was ready, the round checks it too.
func (c *cycle) rebuildLeaderboard(l *leaderboard) (batch, error) {
	kind, before := allRows, l.validAt
	if l.ready {
		kind = allRowsAsACheck
	} else if before.Rows > 0 {
		kind = allRowsAgain
	}
	l.validAt, l.stale, l.tentative = c.view.Position(), l.stale[:0], l.tentative[:0]
	c.loan.touchesSeen = c.view.TentativeRows(table.Touches{}, func(row uint32) { l.tentative = append(l.tentative, row) })
	b, lasting, err := c.record(l, kind, nil)
	l.ready = lasting && err == nil
	if !l.ready {
		return b, err
	}
	if kind == allRowsAsACheck && c.contradicts(l, b, before) {
		c.profile.misjudged.Store(true) // the cache of each plugin takes over, and its own checks name the plugin
	}
	outcomes := l.clear(c.allRows)
	l.useless = !l.enter(b, &c.rejections, func(row uint32, outcome float64) { outcomes[row] = outcome })
	l.outcomes.Build(outcomes, treeWidth)
	l.adopt(c.scored)
	l.mark(b.rows, c.scored)
	return b, nil
}

// contradicts reports whether a round on all rows gave another outcome for one that has not changed since a position.
func (c *cycle) contradicts(l *leaderboard, b batch, since table.Position) bool {
	changed, complete := c.view.ChangedSince(since)
	if !complete || len(changed) > 0 && !l.agreesWith(c.scored) {
		return false
	}
	outcomes := l.outcomes.Values()
	for i, row := range b.rows {
		if int(row) < len(outcomes) && outcomes[row] != b.totals[i] && !changed[row] {
			return true
		}
	}
	return slices.ContainsFunc(c.rejections.byRow, func(r rejection) bool {
		return int(r.row) < len(outcomes) && outcomes[r.row] >= 0 && !changed[r.row]
	})
}

// record runs a round whose outcomes are to be kept, and notes what its plugins read.
// It reports whether those outcomes would hold for another round too.
func (c *cycle) record(l *leaderboard, kind recording, rows []uint32) (b batch, lasting bool, err error) {
	c.recording, c.read, c.readByFilters = kind, reads{}, reads{}
	if kind == changedRows {
		b, err = c.assess(c.openAmong(rows))
	} else {
		b, err = c.evaluate()
	}
	c.recording = notRecording
	l.read.add(c.read)
	l.readByFilters.add(c.readByFilters)
	l.gaveRoom = l.gaveRoom || len(b.limits) > 0
	l.useless = l.read.uncacheable
	return b, !l.useless && len(c.skipped) == 0 && (!l.read.count || !c.begun()), err
}
