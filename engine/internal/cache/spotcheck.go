package cache

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/berth-scheduler/berth/engine/internal/splitmix"
	"github.com/berth-scheduler/berth/engine/internal/table"
)

// The cache takes a plugin's word that a candidate's result doesn't depend on the
// rest of the batch. Spot checks test that word, often at first and then seldom.

// DueForCheck counts a use of cached results. A check is due on uses 1, 2, 4 and so on up to 256. After that it is
// due on every 256th use, for up to 4,096 rows. A check takes time for each row, so with twice the rows it comes half as often.
func (u *User) DueForCheck(rows int) bool {
	const early, rowsPerUse = 256, 16
	uses := u.uses.Add(1)
	if uses <= early {
		return bits.OnesCount64(uses) == 1
	}
	return uses%max(early, uint64(1)<<bits.Len(uint(rows-1))/rowsPerUse) == 0
}

// Uses returns how many uses have been counted.
func (u *User) Uses() uint64 { return u.uses.Load() }

// spotCheck asks the plugin about the whole batch, and then about one row alone.
// It reports whether s.values, which were recalled at a position, may be used.
func (s *Session) spotCheck(e *Entry, rows []uint32, recalledAt table.Position, ask Ask) (sound bool, evidence string, err error) {
	alone := int(splitmix.Mix(e.user.uses.Load()) % uint64(len(rows)))
	for _, span := range [...][2]int{{0, len(rows)}, {alone, alone + 1}} {
		asked, cached := rows[span[0]:span[1]], s.values[span[0]:span[1]]
		answer, usable, err := s.askFresh(e, asked, ask, true)
		if !usable {
			return false, "", err
		}
		describe := describeScore
		if answer.Verdicts != nil {
			describe = describeVerdict
		}
		if evidence := s.contradiction(asked, cached, recalledAt, describe); evidence != "" {
			return false, evidence, nil
		}
	}
	return true, "", nil
}

// contradiction describes a row that has not changed, and whose fresh result is not the cached one.
func (s *Session) contradiction(rows []uint32, cached []float64, recalledAt table.Position, describe func(uint64) string) (evidence string) {
	changed, complete := s.View.ChangedSince(recalledAt)
	if !complete {
		return ""
	}
	for i, row := range rows {
		before, now := math.Float64bits(cached[i]), s.fresh[i]
		if before == now || changed[row] {
			continue
		}
		if before, now := describe(before), describe(now); before != now {
			return fmt.Sprintf("the candidate %.100q got %s, and then, unchanged, %s in a batch of %d", s.View.ID(row), before, now, len(rows))
		}
	}
	return ""
}

// describeScore leaves out what has no effect: the sign of a zero, and the bits of a NaN.
func describeScore(value uint64) string {
	return fmt.Sprint("the score ", math.Float64frombits(value)+0)
}

// describeVerdict leaves out the room of a candidate that is rejected, which has no effect.
func describeVerdict(value uint64) string {
	switch reason, room := uint32(value), value>>32; {
	case reason != 0:
		return fmt.Sprint("a rejection for reason ", reason)
	case room != noLimit:
		return fmt.Sprint("room for ", room)
	}
	return "no rejection"
}
