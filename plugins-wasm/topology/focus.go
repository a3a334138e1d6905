package topology

import (
	"slices"

	"github.com/berth-scheduler/berth/sdk"
	"github.com/berth-scheduler/berth/sdk/vec"
)

// Most gangs fit into one domain, and the rest of the fleet then plays no part. So the picker first adds up
// the room of whole runs, and builds a tree of only the domain that would be chosen.

// A focus finds the domains that hold a gang, the tightest first.
type focus struct {
	room, roomOfRuns []float64
	holders          []holder
}

// A holder is a domain, as a range of the sorted runs.
type holder struct {
	from, to int
	room     float64
}

// roomIfLabeled leaves out the candidates that lack the narrowest label.
var roomIfLabeled = vec.Compile(vec.If(vec.Counts(0).Equal(vec.Const(sdk.Missing)), vec.Const(0), vec.Counts(1)))

// chosenByRoom reports whether a domain is chosen by its room alone.
func (g *gang) chosenByRoom(c *config) bool {
	return g.mode != unconstrained && g.level < len(c.Levels)-1 && !g.sliced && !c.UseScores
}

// find lists the holders at the narrowest level that the gang allows and that has any. It returns that level.
func (f *focus) find(t *tree, g *gang) (level int) {
	f.room = sdk.Zeroed(f.room, t.batch.Len())
	roomIfLabeled.Eval(f.room, &vec.Inputs{Counts: [][]uint32{t.orders[len(t.orders)-1], t.batch.Room()}})
	f.roomOfRuns = vec.SumRuns(f.roomOfRuns, f.room, t.runs.offsets)
	for level = g.level; ; level-- {
		if f.list(t.runs.sorted, int32(level), float64(g.slices)); len(f.holders) > 0 || g.mode == required || level == 0 {
			return level
		}
	}
}

func (f *focus) list(sorted []run, level int32, need float64) {
	holders, sums := f.holders[:0], f.roomOfRuns
	from, room := 0, 0.0
	for i := range sorted {
		if room += sums[sorted[i].index]; i+1 < len(sorted) && sorted[i+1].split > level {
			continue
		}
		if room >= need {
			holders = append(holders, holder{from, i + 1, room})
		}
		from, room = i+1, 0
	}
	f.holders = holders
}

// next takes the tightest holder off the list. Of equal ones, that is the first by its path.
func (f *focus) next() holder {
	holders, best := f.holders, 0
	for i := range holders {
		if holders[i].room < holders[best].room {
			best = i
		}
	}
	taken := holders[best]
	f.holders = slices.Delete(holders, best, best+1)
	return taken
}
