package conformance

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
)

const (
	thousands = 5000
	some      = 100
)

func (s *suite) withoutColumns() []engine.Candidate {
	all := s.seen.candidates(some)
	for i, c := range all {
		all[i] = engine.Candidate{ID: c.ID, Capacity: c.Capacity}
	}
	return all
}

func (s *suite) withoutCapacity() []engine.Candidate {
	all := s.seen.candidates(some)
	for i := range all {
		if all[i].Capacity = nil; i%2 == 0 {
			all[i].Used = nil
		}
	}
	return all
}

func (s *suite) bareRequest() engine.Request {
	r := s.request()
	r.Labels = nil
	return r
}

func (s *suite) requestWithoutDemand() engine.Request {
	r := s.request()
	r.Demand = nil
	return r
}

// decides wants a decision for one member, and for a gang. A plugin may call a
// request bad unless it is complete.
func (s *suite) decides(candidates []engine.Candidate, r engine.Request, complete bool) (string, error) {
	return "", s.try(s.module.Plugin(), candidates, func(t *trial) error {
		for _, count := range []int{r.Count, min(3*max(r.Count, 1), engine.MaxCount)} {
			r.Count = count
			if err := s.place(t, r); errors.Is(err, engine.ErrInvalid) && complete {
				return fmt.Errorf("%w (a request that it accepts goes in --request)", err)
			} else if err != nil && !errors.Is(err, engine.ErrInvalid) {
				return err
			}
		}
		return nil
	})
}

// checkRange lets a score be NaN only where a metric is missing, which is how a plugin says so.
func (s *suite) checkRange() (string, error) {
	if !s.module.Plugin().Manifest.Has(abi.HookScore) {
		return "", notApplicable("it is no scorer")
	}
	scored := 0
	for _, world := range []struct {
		name       string
		candidates []engine.Candidate
		request    engine.Request
		missing    bool
	}{
		{"with every column", s.seen.candidates(thousands), s.request(), false},
		{"with zero capacity", s.withoutCapacity(), s.requestWithoutDemand(), false},
		{"with missing columns", s.withoutColumns(), s.bareRequest(), true},
	} {
		err := s.try(s.module.Plugin(), world.candidates, func(t *trial) error {
			e, err := t.Evaluate(s.ctx, world.request)
			raw, notFinite := rawScores(e)
			if scored += len(raw); world.missing {
				t.clamps -= notFinite
			}
			if t.clamps > 0 {
				return fmt.Errorf("%s, %d scores are out of range: %s; keep to the manifest's range, or ask for a normalizer", world.name, t.clamps, describe(raw, notFinite))
			}
			return err
		})
		if err != nil && !errors.Is(err, engine.ErrInvalid) {
			return "", err
		}
	}
	if scored == 0 {
		return "", notApplicable("it scored nothing; give --request a request that the plugin acts on")
	}
	return "", nil
}

func rawScores(e engine.Evaluation) (finite []float64, notFinite int) {
	for _, v := range e.Candidates {
		for _, score := range v.Scores {
			if score.Raw == nil {
				notFinite++
			} else {
				finite = append(finite, *score.Raw)
			}
		}
	}
	return finite, notFinite
}

func describe(raw []float64, notFinite int) string {
	if notFinite > 0 {
		return fmt.Sprintf("%d are NaN or infinite", notFinite)
	}
	return fmt.Sprintf("raw scores run from %.4g to %.4g", slices.Min(raw), slices.Max(raw))
}

// checkRepeatability compares two fresh instances. Unless the plugin is
// stateful, one of them has a history.
func (s *suite) checkRepeatability() (string, error) {
	p := s.module.Plugin()
	var runs [2][]engine.Decision
	for run := range runs {
		err := s.try(p, s.seen.candidates(some), func(t *trial) error {
			r := s.request()
			if run == 1 && p.Manifest.Class != abi.Stateful {
				_ = s.place(t, s.requestWithoutDemand())
				_ = s.place(t, r)
			}
			for i := range 5 {
				r.ID = fmt.Sprint("request-", i)
				d, _ := t.Schedule(s.ctx, r, engine.Explain())
				runs[run] = append(runs[run], d)
			}
			return nil
		})
		if err != nil {
			return "", err
		}
	}
	if !reflect.DeepEqual(runs[0], runs[1]) {
		return "", errors.New(`the same requests and seed gave other results on another instance; take the time and random numbers from the batch, or declare the class "stateful"`)
	}
	return "", nil
}

// judgements gives each candidate's rejection or raw score, which a pure plugin's class fixes.
func (s *suite) judgements(candidates []engine.Candidate) (map[string]string, error) {
	judged := map[string]string{}
	return judged, s.try(s.module.Plugin(), candidates, func(t *trial) error {
		e, _ := t.Evaluate(s.ctx, s.request())
		for _, v := range e.Candidates {
			judged[v.ID] = "no score"
			if v.RejectedBy != "" {
				judged[v.ID] = fmt.Sprintf("%q", v.Reason)
			}
			for _, score := range v.Scores {
				if judged[v.ID] = "NaN"; score.Raw != nil {
					judged[v.ID] = fmt.Sprint(*score.Raw)
				}
			}
		}
		return nil
	})
}

func (s *suite) checkPurity() (string, error) {
	const advice = `declare the class "stateless"`
	if s.module.Plugin().Manifest.Class != abi.Pure {
		return "", notApplicable("it doesn't call itself pure")
	}
	if s.seen.impure != "" {
		return "", fmt.Errorf("it reads %s; %s", s.seen.impure, advice)
	}
	all, r := s.seen.candidates(some), rand.New(rand.NewPCG(3, 4))
	want, err := s.judgements(all)
	if err != nil {
		return "", err
	}
	for _, size := range []int{some, some / 2, 7, 2, 1} {
		r.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		got, err := s.judgements(all[:size])
		if err != nil {
			return "", err
		}
		for _, id := range sorted(got) {
			if got[id] != want[id] {
				return "", fmt.Errorf("%s got %s in one batch, and %s among %d of the same in another order; %s", id, want[id], got[id], size, advice)
			}
		}
	}
	return "", nil
}

// checkMemory allows for a garbage collector, whose heap grows for a while and then stays.
func (s *suite) checkMemory() (detail string, err error) {
	const decisions, patience, slack = 20_000, 5 * time.Second, 256 << 10
	err = s.try(s.module.Plugin(), s.seen.candidates(some), func(t *trial) error {
		var sizes []int64
		r, began := s.request(), time.Now()
		for i := 0; i < decisions && t.fault == nil && (i == 0 || time.Since(began) < patience); i++ {
			r.ID, t.calls = fmt.Sprint("request-", i), t.calls[:0]
			_ = s.place(t, r)
			sizes = append(sizes, s.module.Memory())
		}
		first, middle, last := sizes[0], sizes[len(sizes)/2], sizes[len(sizes)-1]
		if detail = fmt.Sprintf("%d KiB after one decision, and %d KiB after %d", first>>10, last>>10, len(sizes)); last > middle && last > 3*first+slack {
			return errors.New("it keeps growing: " + detail)
		}
		return nil
	})
	return detail, err
}

func (s *suite) measureCost() (detail string, err error) {
	const decisions = 21
	err = s.try(s.module.Plugin(), s.seen.candidates(thousands), func(t *trial) error {
		for range decisions {
			_ = s.place(t, s.request())
		}
		var costs []string
		for _, hook := range abi.Hooks() {
			var each []float64
			for _, call := range t.calls {
				if call.Hook == hook {
					each = append(each, float64(call.Duration)/float64(call.Candidates))
				}
			}
			if slices.Sort(each); len(each) > 0 {
				costs = append(costs, fmt.Sprintf("%s %.1f ns", hook, each[len(each)/2]))
			}
		}
		detail = fmt.Sprintf("%s per candidate, over %d", strings.Join(costs, ", "), thousands)
		return nil
	})
	return detail, err
}
