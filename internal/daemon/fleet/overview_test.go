package fleet

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/sdk"
)

func schedulerWith(t *testing.T, candidates ...berth.Candidate) *berth.Scheduler {
	s, err := berth.New(t.Context(), berth.Config{Profiles: map[string]berth.Profile{"default": {}}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	require.NoError(t, s.Put(candidates...))
	return s
}

func TestAnOverviewSumsDevicesAndChoosesWhatToShow(t *testing.T) {
	one := berth.Units(1)
	s := schedulerWith(t,
		berth.Candidate{ID: "a", Labels: map[string]string{"host": "a", "zone": "East", "os": "linux"}, Capacity: berth.Resources{"cpu": one, "gpu/0": one, "gpu/1": one}, Used: berth.Resources{"gpu/1": sdk.Milli(100)}},
		berth.Candidate{ID: "b", Labels: map[string]string{"host": "b", "zone": "East", "os": "linux"}, Cordoned: true},
		berth.Candidate{ID: "c", Labels: map[string]string{"host": "c", "zone": "", "os": "linux"}},
		berth.Candidate{ID: "D"})
	_, err := s.Schedule(t.Context(), berth.Request{ID: "job", Demand: berth.Resources{"gpu/0": sdk.Milli(200)}})
	require.NoError(t, err)
	snapshot := NewReader(s.Candidates).Snapshot()

	assert.Equal(t, Overview{
		Labels: []string{"host", "os", "zone"}, Resources: []string{"cpu", "gpu"}, Group: "zone", Resource: "gpu", Total: 4, Matched: 4,
		Items: []Item{{ID: "D"}, {ID: "a", Group: new("East"), Capacity: 2, Taken: 0.3}, {ID: "b", Group: new("East"), Cordoned: true}, {ID: "c", Group: new("")}},
	}, snapshot.Overview(Query{Limit: 10}))

	byLabel := snapshot.Overview(Query{Group: new(""), Resource: "cpu", Match: "ZONE=ea", Limit: 1})
	assert.Equal(t, 2, byLabel.Matched)
	assert.Equal(t, []Item{{ID: "a", Capacity: 1}}, byLabel.Items)
	assert.Equal(t, []Item{{ID: "D"}}, snapshot.Overview(Query{Match: "d", Limit: 10}).Items)
}

func TestASnapshotHasEveryPageAndIsSharedForASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var candidates []berth.Candidate
		for i := range 2 * pageSize {
			candidates = append(candidates, berth.Candidate{ID: fmt.Sprint(i)})
		}
		s := schedulerWith(t, candidates...)
		r := NewReader(s.Candidates)
		assert.Len(t, r.Snapshot().candidates, 2*pageSize)

		require.NoError(t, s.Put(berth.Candidate{ID: "late"}))
		assert.Len(t, r.Snapshot().candidates, 2*pageSize)
		time.Sleep(sharedFor + time.Millisecond)
		assert.Len(t, r.Snapshot().candidates, 2*pageSize+1)
	})
}
