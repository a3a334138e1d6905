package durable_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/state/durable"
	"github.com/berth-scheduler/berth/internal/state/store"
	"github.com/berth-scheduler/berth/queue"
)

// BenchmarkTakeOver compares what a follower has left to do when its turn comes with filling its copy.
func BenchmarkTakeOver(b *testing.B) {
	const candidates, reservations = 1000, 100_000
	disk, err := store.Open(b.TempDir(), hclog.NewNullLogger())
	require.NoError(b, err)
	defer disk.Close()
	records, now := store.NewRecords(), time.Now()
	for i := range candidates {
		id := fmt.Sprint("node-", i)
		records.Candidates[id] = &berth.Candidate{ID: id, Capacity: berth.Resources{"cpu": berth.Units(640), "memory": berth.Units(1 << 40)}}
	}
	for i := range reservations {
		request := berth.Request{ID: fmt.Sprint(i), Demand: berth.Resources{"cpu": berth.Units(int64(1 + i%4)), "memory": berth.Units(int64(1 + i%4000))}, TTL: berth.Duration(time.Hour), Spec: map[string]json.RawMessage{"selector": []byte(`{"zone":["a","b","c"]}`)}}
		records.Reservations[request.ID] = &berth.Reservation{Request: request, Placements: []berth.Placement{{Candidate: fmt.Sprint("node-", i%candidates), Count: 1}}, Expires: now.Add(time.Hour)}
		records.Requests[request.ID] = &queue.Record{ID: request.ID, State: queue.StatePlaced, Turn: uint64(i + 1), Arrived: now, Since: now.Add(time.Duration(i))}
	}
	var filling, takingOver time.Duration
	for b.Loop() {
		s, err := berth.New(b.Context(), berth.Config{Profiles: map[string]berth.Profile{"default": {}}})
		require.NoError(b, err)
		began, state := time.Now(), durable.NewCopy(s)
		require.NoError(b, state.Replace(records))
		filled := time.Now()
		j, err := durable.Open(state, durable.Options{Store: disk, Written: func(durable.Write) {}, Logger: hclog.NewNullLogger()})
		require.NoError(b, err)
		j.Start()
		j.Queue().Sync()
		filling, takingOver = filling+filled.Sub(began), takingOver+time.Since(filled)
		j.Close()
		require.NoError(b, s.Close())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(takingOver.Seconds()/float64(b.N), "take-over-s")
	b.ReportMetric(takingOver.Seconds()/filling.Seconds(), "take-over/fill")
}
