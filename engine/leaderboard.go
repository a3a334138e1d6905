package engine

import (
	"math/bits"
	"slices"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine/internal/buffer"
	"github.com/berth-scheduler/berth/engine/internal/table"
	"github.com/berth-scheduler/berth/engine/internal/tournament"
)

// A leaderboard keeps how every row fared in a round, for one profile and one shape of request.
// One cycle at a time borrows it from the result cache. incremental.go keeps it up to date.
type leaderboard struct {
	ready bool
	// useless is set once a plugin has read something that the change logs don't follow.
	useless bool

	// outcomes has each survivor's total. A rejected row has the outcome of its cause, and any other has tournament.Out.
	outcomes  tournament.Tree
	survivors int
	causes    []cause
	scorers   []scorerRecord // of those that answered

	read, readByFilters reads // in any call
	gaveRoom            bool  // any filter

	validAt table.Position
	// stale has rows that are out of date for another reason than a change of the table.
	stale []uint32
	// tentative has the rows whose outcome rests on the borrower's own tentative room.
	tentative []uint32
}

// The causes have the outcomes −1, −2 and so on, which are below every total.

func outcomeOfCause(index int) float64 { return float64(-1 - index) }

func causeOfOutcome(outcome float64) (index int) { return int(-1 - outcome) }

// bytesPerRow is what a leaderboard takes for each row, with its tree and the scorers' marks.
const bytesPerRow = 9

const treeWidth = 32

// A scorerRecord has what a leaderboard needs to know of one scorer.
type scorerRecord struct {
	*scorer
	// A scorer that is normalized scales each score by the lowest and the highest one. The marks
	// say which rows have those. A round on a few rows gets the same bounds if it has one of each.
	low, high     float64
	atLow, atHigh marks
	clamped       marks
}

// A cause beyond these makes a leaderboard useless, because a plugin could put a candidate's name in each reason.
const maxCauses = 256

// clear leaves so many rows without an outcome, and the tree yet to be built.
func (l *leaderboard) clear(rows int) []float64 {
	outcomes := buffer.Resized(l.outcomes.Values(), rows)
	buffer.Fill(outcomes, tournament.Out)
	l.survivors, l.causes = 0, l.causes[:0]
	return outcomes
}

// extend makes room for new rows, and for some more, so that a fleet that grows doesn't cost a new tree each time.
func (l *leaderboard) extend(rows int) {
	outcomes := l.outcomes.Values()
	if known := len(outcomes); rows > known {
		outcomes = append(make([]float64, 0, rows+rows/32), outcomes...)[:rows+rows/32]
		buffer.Fill(outcomes[known:], tournament.Out)
		l.outcomes.Build(outcomes, treeWidth)
	}
}

// uncount takes rows out of the counts and the marks. Their outcomes must be set next. It takes a buffer, and returns it.
func (l *leaderboard) uncount(rows []uint32, outcomes []float64) []float64 {
	all := l.outcomes.Values()
	outcomes = buffer.Resized(outcomes, len(rows))
	for i, row := range rows { // in a loop of their own, these reads wait for memory together
		outcomes[i] = all[row]
	}
	for i, outcome := range outcomes {
		if outcome >= 0 {
			l.survivors--
			for k := range l.scorers {
				r := &l.scorers[k]
				r.atLow.remove(rows[i])
				r.atHigh.remove(rows[i])
				r.clamped.remove(rows[i])
			}
		} else if outcome != tournament.Out {
			l.causes[causeOfOutcome(outcome)].count--
		}
	}
	return outcomes
}

// enter counts the outcomes of a round, and passes each to a function. It fails if there are too many causes.
func (l *leaderboard) enter(survivors batch, rejected *rejections, set func(row uint32, outcome float64)) (ok bool) {
	var few [16]int
	places := few[:0]
	for _, k := range rejected.causes {
		place := slices.IndexFunc(l.causes, k.sameAs)
		if place < 0 {
			place, l.causes = len(l.causes), append(l.causes, k)
			l.causes[place].count = 0
		}
		if len(l.causes) > maxCauses {
			return false
		}
		l.causes[place].count += k.count
		places = append(places, place)
	}
	for _, r := range rejected.byRow {
		set(r.row, outcomeOfCause(places[r.cause]))
	}
	for i, row := range survivors.rows {
		set(row, survivors.totals[i])
	}
	l.survivors += len(survivors.rows)
	return true
}

// adopt takes the scorers and their bounds from a round that had all survivors.
func (l *leaderboard) adopt(all []scored) {
	l.scorers = l.scorers[:0]
	for _, s := range all {
		l.scorers = buffer.Extended(l.scorers)
		r := &l.scorers[len(l.scorers)-1]
		r.scorer = s.scorer
		r.low, r.high = s.scorer.boundsThatMatter(s.raw)
		r.atLow.clear()
		r.atHigh.clear()
		r.clamped.clear()
	}
}

func (l *leaderboard) hasBounds() bool {
	return slices.ContainsFunc(l.scorers, func(r scorerRecord) bool { return r.isNormalized() && r.low <= r.high })
}

// agreesWith reports whether a round's totals can be compared with those that are kept.
func (l *leaderboard) agreesWith(all []scored) bool {
	return slices.EqualFunc(l.scorers, all, func(r scorerRecord, s scored) bool {
		low, high := s.scorer.boundsThatMatter(s.raw)
		return r.scorer == s.scorer && r.low == low && r.high == high
	})
}

// mark notes the raw scores of a round that it agrees with.
func (l *leaderboard) mark(rows []uint32, all []scored) {
	for k, s := range all {
		r := &l.scorers[k]
		for _, i := range s.clamped {
			r.clamped.add(rows[i])
		}
		if !r.isNormalized() {
			continue
		}
		for i, raw := range s.raw {
			if raw == r.low {
				r.atLow.add(rows[i])
			}
			if raw == r.high {
				r.atHigh.add(rows[i])
			}
		}
	}
}

// appendBounds appends, for each bound of each scorer, a row that has it and is not among some that are ascending.
func (l *leaderboard) appendBounds(rows []uint32) []uint32 {
	changed := rows
	for i := range l.scorers {
		for _, at := range [...]*marks{&l.scorers[i].atLow, &l.scorers[i].atHigh} {
			if row, found := at.anyBut(changed); found {
				rows = append(rows, row)
			}
		}
	}
	return rows
}

func (s *scorer) isNormalized() bool { return s.normalizeHook || s.normalizer != abi.NormalizeNone }

// boundsThatMatter gives the same value for any scores in place of a bound that plays no part in scaling.
func (s *scorer) boundsThatMatter(raw []float64) (low, high float64) {
	if !s.isNormalized() {
		return tournament.Out, tournament.Out
	}
	if low, high = finiteBounds(raw); !s.normalizeHook && s.normalizer == abi.NormalizeMax {
		low = tournament.Out
	}
	return low, high
}

// marks is a set of rows.
type marks struct {
	words []uint64
	count int
	// lastFound is the word at which the next search begins. Rows often get their marks in order, and lose them in order.
	lastFound int
}

func (m *marks) clear() { *m = marks{words: m.words[:0]} }

func (m *marks) add(row uint32) {
	m.words = append(m.words, make([]uint64, max(int(row/64)+1-len(m.words), 0))...)
	m.words[row/64] |= 1 << (row % 64)
	m.count++
}

func (m *marks) remove(row uint32) {
	if m.count > 0 && int(row/64) < len(m.words) && m.words[row/64]&(1<<(row%64)) != 0 {
		m.words[row/64] &^= 1 << (row % 64)
		m.count--
	}
}

// anyBut returns a row of the set that is not among some that are ascending.
func (m *marks) anyBut(others []uint32) (row uint32, found bool) {
	for seen := 0; seen < m.count; m.lastFound = (m.lastFound + 1) % len(m.words) {
		for m.words[m.lastFound] == 0 && m.lastFound+1 < len(m.words) {
			m.lastFound++
		}
		for word := m.words[m.lastFound]; word != 0; word &= word - 1 {
			row = uint32(64*m.lastFound + bits.TrailingZeros64(word))
			if _, among := slices.BinarySearch(others, row); !among {
				return row, true
			}
			seen++
		}
	}
	return 0, false
}
