package queue

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/engine"
)

// A Standby follows the stored state of a [Machine] that runs elsewhere, and decides nothing. It can become a
// machine at once, whereas [New] takes time for each request. It is for one goroutine at a time.
//
// Its caller keeps the engine in line with the stored candidates and reservations. Nothing else may change the engine.
type Standby struct {
	machine *Machine
	records map[string]*Record
	turns   map[uint64]bool // of the machine's jobs
	// unsettled has the requests that the machine lacks so far. Either the record is refused, or it disagrees with the engine.
	unsettled map[string]bool
}

// NewStandby begins with the stored records, by id. It must be closed, unless it has taken over.
func NewStandby(e *engine.Engine, now time.Time, config Config, records map[string]*Record) (*Standby, error) {
	m, state, err := newMachine(e, now, config, Options{})
	if err != nil {
		return nil, err
	}
	s := &Standby{machine: m, records: map[string]*Record{}, turns: map[uint64]bool{}, unsettled: map[string]bool{}}
	for id := range state.Reservations {
		if records[id] == nil {
			s.unsettled[id] = true
		}
	}
	s.Update(records)
	return s, nil
}

// Close stops following the engine.
func (s *Standby) Close() { s.machine.Close() }

// Update takes in the engine's changes, and the records that were stored with them. A request that has ended has nil.
func (s *Standby) Update(records map[string]*Record) {
	touched := make([]string, 0, len(records))
	for id, r := range records {
		touched = append(touched, id)
		if r == nil {
			delete(s.records, id)
		} else {
			s.records[id] = r
		}
	}
	m := s.machine
	for _, step := range m.takeInbox() {
		for i := range step {
			e := &step[i]
			if _, hasRecord := records[e.RequestID]; e.CandidateID != "" {
				m.observeCandidate(e)
			} else if !hasRecord && e.Kind != engine.EventRenewed {
				touched = append(touched, e.RequestID)
			}
			m.fleet.markStale(e.Placements)
		}
	}
	_ = s.settle(touched) // Check tells of it
	m.fleet.refresh()
	m.step, m.wake = Step{}, wake{}
}

// settle makes the jobs of some requests anew. If it refuses records, it returns the reason for the first.
func (s *Standby) settle(ids []string) (refusal error) {
	m := s.machine
	for _, id := range ids {
		if j := m.jobs[id]; j != nil {
			delete(s.turns, j.Turn)
			m.forget(j)
		}
		delete(s.unsettled, id)
	}
	for _, id := range s.inTurn(ids) {
		r, res := s.records[id], s.reservation(id)
		if r == nil {
			if res != nil {
				s.unsettled[id] = true
			}
			continue
		}
		m.lastTurn = max(m.lastTurn, r.Turn)
		err := m.checkRecord(r, s.turns[r.Turn])
		refusal = cmp.Or(refusal, err)
		if err != nil || (r.State == StateWaiting) != (res == nil) {
			s.unsettled[id] = true
			continue
		}
		m.load(r, res)
		s.turns[r.Turn] = true
	}
	return refusal
}

// inTurn sorts ids by the arrival of their requests, and drops repeats. Those without a record come last.
func (s *Standby) inTurn(ids []string) []string {
	type arrival struct {
		turn uint64
		id   string
	}
	arrivals := make([]arrival, len(ids))
	for i, id := range ids {
		arrivals[i] = arrival{math.MaxUint64, id}
		if r := s.records[id]; r != nil {
			arrivals[i].turn = r.Turn
		}
	}
	slices.SortFunc(arrivals, func(a, b arrival) int { return cmp.Or(cmp.Compare(a.turn, b.turn), cmp.Compare(a.id, b.id)) })
	for i, a := range arrivals {
		ids[i] = a.id
	}
	return slices.Compact(ids)
}

func (s *Standby) reservation(id string) *engine.Reservation {
	if res, err := s.machine.engine.Reservation(id); err == nil {
		return &res
	}
	return nil
}

// Check returns why the standby could not take over now. For example, a request may wait in a queue that its configuration lacks.
func (s *Standby) Check() error {
	s.Update(nil)
	return s.settle(slices.Collect(maps.Keys(s.unsettled)))
}

// CheckConfig is [Machine.CheckConfig].
func (s *Standby) CheckConfig(config Config) error { return s.machine.CheckConfig(config) }

// WaitingProfiles is [Machine.WaitingProfiles].
func (s *Standby) WaitingProfiles() []string { return s.machine.WaitingProfiles() }

// Configure is [Machine.Configure], but makes no event.
func (s *Standby) Configure(config Config) error { return s.machine.configure(config) }

// TakeOver returns the machine that [New] would make of the stored state. Of the options' Saved, it uses
// only Seq. If it succeeds, the standby must not be used again.
func (s *Standby) TakeOver(now time.Time, o Options) (*Machine, error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	m := s.machine
	m.now, m.step = now.UTC(), Step{Seq: o.Saved.Seq}
	m.setOptions(o)
	for _, id := range s.inTurn(slices.Collect(maps.Keys(s.unsettled))) {
		if r := s.records[id]; r != nil {
			m.load(r, s.reservation(id))
		} else {
			m.adopt(s.reservation(id))
		}
	}
	m.wake.add(wakeAlways | wakeForVictims)
	m.rankingCredit = len(s.records)
	m.publishPromises()
	return m, nil
}
