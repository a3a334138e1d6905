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
	manyCandidates = 5000
	fewCandidates  = 100
)

func (s *suite) withoutColumns() []engine.Candidate {
	all := s.usage.candidates(fewCandidates)
	for i, c := range all {
		all[i] = engine.Candidate{ID: c.ID, Capacity: c.Capacity}
	}
	return all
}

func (s *suite) withoutCapacity() []engine.Candidate {
	all := s.usage.candidates(fewCandidates)
	for i := range all {
		all[i].Capacity = nil
		if i%2 == 0 {
			all[i].Used = nil
		}
	}
	return all
}

func (s *suite) requestWithoutLabels() engine.Request {
	r := s.request()
	r.Labels = nil
	return r
}

func (s *suite) requestWithoutDemand() engine.Request {
	r := s.request()
	r.Demand = nil
	for i := range r.Roles {
		r.Roles[i].Demand = nil
	}
	return r
}

// tripled returns the request with three times the members. A leader stays single.
func tripled(r engine.Request) engine.Request {
	r = r.Clone()
	if r.Roles == nil {
		r.Count = min(3*r.Members(), engine.MaxCount)
	}
	for i, role := range r.Roles {
		if role.Count > 1 {
			r.Roles[i].Count += min(2*role.Count, engine.MaxCount-r.Members())
		}
	}
	return r
}

// checkDecides checks that the request gets a decision, first as it is and then as a gang of
// three times the size. The plugin may reject the request as invalid, unless mustAccept is
// set.
func (s *suite) checkDecides(candidates []engine.Candidate, r engine.Request, mustAccept bool) (string, error) {
	return "", s.runTrial(s.module.Plugin(), candidates, func(t *trial) error {
		for _, r := range []engine.Request{r, tripled(r)} {
			if err := s.place(t, r); errors.Is(err, engine.ErrInvalid) && mustAccept {
				return fmt.Errorf("%w (a request that it accepts goes in --request)", err)
			} else if err != nil && !errors.Is(err, engine.ErrInvalid) {
				return err
			}
		}
		return nil
	})
}

// checkRange checks that scores stay within their range. NaN is allowed only when columns are
// missing, because NaN is how a plugin reports a missing metric.
func (s *suite) checkRange() (string, error) {
	if !s.module.Plugin().Manifest.Has(abi.HookScore) {
		return "", notApplicable("it is no scorer")
	}
	scored := 0
	for _, scenario := range []struct {
		name       string
		candidates []engine.Candidate
		request    engine.Request
		missing    bool
	}{
		{"with every column", s.usage.candidates(manyCandidates), s.request(), false},
		{"with zero capacity", s.withoutCapacity(), s.requestWithoutDemand(), false},
		{"with missing columns", s.withoutColumns(), s.requestWithoutLabels(), true},
	} {
		err := s.runTrial(s.module.Plugin(), scenario.candidates, func(t *trial) error {
			e, err := t.Evaluate(s.ctx, scenario.request)
			raw, notFinite := rawScores(e)
			scored += len(raw)
			if scenario.missing {
				t.clamps -= notFinite
			}
			if t.clamps > 0 {
				return fmt.Errorf("%s, %d scores are out of range: %s; keep to the manifest's range, or ask for a normalizer", scenario.name, t.clamps, describeScores(raw, notFinite))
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

func describeScores(raw []float64, notFinite int) string {
	if notFinite > 0 {
		return fmt.Sprintf("%d are NaN or infinite", notFinite)
	}
	return fmt.Sprintf("raw scores run from %.4g to %.4g", slices.Min(raw), slices.Max(raw))
}

// checkRepeatability checks that two instances make the same decisions. Unless the plugin is
// declared stateful, the second instance handles some other requests first, which must not
// change its answers.
func (s *suite) checkRepeatability() (string, error) {
	p := s.module.Plugin()
	var runs [2][]engine.Decision
	for run := range runs {
		err := s.runTrial(p, s.usage.candidates(fewCandidates), func(t *trial) error {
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

// resultsByCandidate returns each candidate's rejection reason or raw score, as text. For a
// pure plugin these must not depend on the other candidates in the batch, or on their order.
func (s *suite) resultsByCandidate(candidates []engine.Candidate) (map[string]string, error) {
	results := map[string]string{}
	return results, s.runTrial(s.module.Plugin(), candidates, func(t *trial) error {
		e, _ := t.Evaluate(s.ctx, s.request())
		for _, v := range e.Candidates {
			results[v.ID] = "no score"
			if v.RejectedBy != "" {
				results[v.ID] = fmt.Sprintf("%q", v.Reason)
			}
			if s.usage.onlyFilterIsPure {
				continue
			}
			for _, score := range v.Scores {
				results[v.ID] = "NaN"
				if score.Raw != nil {
					results[v.ID] = fmt.Sprint(*score.Raw)
				}
			}
		}
		return nil
	})
}

func (s *suite) checkPurity() (string, error) {
	advice := `declare the class "stateless"`
	if s.usage.onlyFilterIsPure {
		advice = "take pure_filter out of the manifest"
	} else if s.module.Plugin().Manifest.Class != abi.Pure {
		return "", notApplicable("it doesn't call itself pure")
	}
	if s.usage.impureRead != "" {
		return "", fmt.Errorf("it reads %s; %s", s.usage.impureRead, advice)
	}
	all, r := s.usage.candidates(fewCandidates), rand.New(rand.NewPCG(3, 4))
	want, err := s.resultsByCandidate(all)
	if err != nil {
		return "", err
	}
	for _, size := range []int{fewCandidates, fewCandidates / 2, 7, 2, 1} {
		r.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		got, err := s.resultsByCandidate(all[:size])
		if err != nil {
			return "", err
		}
		for _, id := range sortedKeys(got) {
			if got[id] != want[id] {
				return "", fmt.Errorf("%s got %s in one batch, and %s among %d of the same in another order; %s", id, want[id], got[id], size, advice)
			}
		}
	}
	return "", nil
}

// checkMemory checks that the plugin's memory stops growing. A garbage-collected heap grows
// for a while before it levels off. So the check fails only if memory grew in the second half
// of the run, and ended at well over three times its first size.
func (s *suite) checkMemory() (detail string, err error) {
	const decisions, timeLimit, allowedGrowth = 20_000, 5 * time.Second, 256 << 10
	err = s.runTrial(s.module.Plugin(), s.usage.candidates(fewCandidates), func(t *trial) error {
		var sizes []int64
		r, began := s.request(), time.Now()
		for i := 0; i < decisions && t.fault == nil && (i == 0 || time.Since(began) < timeLimit); i++ {
			r.ID, t.calls = fmt.Sprint("request-", i), t.calls[:0]
			_ = s.place(t, r)
			sizes = append(sizes, s.module.Memory())
		}
		first, middle, last := sizes[0], sizes[len(sizes)/2], sizes[len(sizes)-1]
		detail = fmt.Sprintf("%d KiB after one decision, and %d KiB after %d", first>>10, last>>10, len(sizes))
		if last > middle && last > 3*first+allowedGrowth {
			return errors.New("it keeps growing: " + detail)
		}
		return nil
	})
	return detail, err
}

func (s *suite) measureCost() (detail string, err error) {
	const decisions = 21
	err = s.runTrial(s.module.Plugin(), s.usage.candidates(manyCandidates), func(t *trial) error {
		for range decisions {
			_ = s.place(t, s.request())
		}
		var costs []string
		for _, hook := range abi.Hooks() {
			var perCandidate []float64
			for _, call := range t.calls {
				if call.Hook == abi.HookPick {
					call.Candidates = manyCandidates // a shortlist stands for all of them
				}
				if call.Hook == hook {
					perCandidate = append(perCandidate, float64(call.Duration)/float64(call.Candidates))
				}
			}
			slices.Sort(perCandidate)
			if len(perCandidate) > 0 {
				costs = append(costs, fmt.Sprintf("%s %.1f ns", hook, perCandidate[len(perCandidate)/2]))
			}
		}
		detail = fmt.Sprintf("%s per candidate, over %d", strings.Join(costs, ", "), manyCandidates)
		return nil
	})
	return detail, err
}
