package extender

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	wire "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/mirror"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// catchUpTime is how long to wait for the mirror to see what kube-scheduler has already seen.
// A pod that is refused only because the mirror is behind would wait until the cluster next changes.
const catchUpTime = 100 * time.Millisecond

// A podError is the fault of the pod's annotations.
type podError struct{ error }

// asPod calls a function with a pod's request. If the pod's annotations are at fault, it records an Event on the pod.
func (e *Extender) asPod(pod *corev1.Pod, step func(berth.Request) error) error {
	objects.Ignore(pod, e.Ignored)
	r, err := objects.Request(pod, e.Mirror.Profiles().Pods)
	if err == nil {
		if err = step(r); !errors.Is(err, berth.ErrInvalid) {
			return err
		}
	}
	e.Events.Tell(events.BadAnnotation, err.Error(), pod)
	return podError{err}
}

func (e *Extender) namesIn(args *wire.ExtenderArgs) (names []string, err error) {
	switch {
	case args.Pod == nil:
		return nil, malformed("Pod is missing")
	case args.NodeNames != nil:
		return *args.NodeNames, nil
	case args.Nodes == nil:
		return nil, malformed("both Nodes and NodeNames are missing")
	}
	e.warnOfWholeNodes()
	for i := range args.Nodes.Items {
		names = append(names, args.Nodes.Items[i].Name)
	}
	return names, nil
}

func (e *Extender) judge(ctx context.Context, pod *corev1.Pod, names []string) (outcomes []mirror.Outcome, err error) {
	err = e.asPod(pod, func(r berth.Request) error {
		outcomes, err = e.Mirror.Judge(ctx, pod, r, names)
		return err
	})
	return outcomes, err
}

func passes(o mirror.Outcome) bool     { return o.Rejection == "" }
func mayBeStale(o mirror.Outcome) bool { return o.MayBeStale }

// filter answers in the form that it was asked in. On any failure no node passes.
func (e *Extender) filter(ctx context.Context, args *wire.ExtenderArgs) (*wire.ExtenderFilterResult, error) {
	names, err := e.namesIn(args)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	outcomes, err := e.judge(ctx, args.Pod, names)
	if err == nil && !slices.ContainsFunc(outcomes, passes) && slices.ContainsFunc(outcomes, mayBeStale) {
		time.Sleep(catchUpTime)
		outcomes, err = e.judge(ctx, args.Pod, names)
	}
	e.count(args.Pod, outcomes, err, began)
	result := &wire.ExtenderFilterResult{FailedNodes: wire.FailedNodesMap{}, FailedAndUnresolvableNodes: wire.FailedNodesMap{}}
	if _, own := errors.AsType[podError](err); own {
		for _, name := range names {
			result.FailedAndUnresolvableNodes[name] = err.Error()
		}
	} else if err != nil {
		e.logFailure("filter", err)
		result.Error = err.Error()
	}
	var kept []int
	for i, o := range outcomes {
		if passes(o) {
			kept = append(kept, i)
		} else {
			result.FailedNodes[names[i]] = o.Rejection
		}
	}
	if !objects.HasPreferences(args.Pod) {
		kept = e.shorten(kept, outcomes)
	}
	passed, scored, whole := make([]string, len(kept)), make([]mirror.Outcome, len(kept)), []corev1.Node{}
	for i, at := range kept {
		passed[i], scored[i] = names[at], outcomes[at]
		if args.NodeNames == nil {
			whole = append(whole, args.Nodes.Items[at])
		}
	}
	e.Mirror.Expect(args.Pod, passed)
	e.recent.keep(args.Pod, passed, scored)
	if args.NodeNames != nil {
		result.NodeNames = &passed
	} else {
		result.Nodes = &corev1.NodeList{Items: whole}
	}
	return result, nil
}

// count reports a call of filter as a decision. It is placed if any node passes.
func (e *Extender) count(pod *corev1.Pod, outcomes []mirror.Outcome, err error, began time.Time) {
	if e.Decided == nil {
		return
	}
	d := engine.DecisionEvent{Status: berth.StatusUnschedulable, Duration: time.Since(began)}
	if _, own := errors.AsType[podError](err); !own { // a profile that doesn't exist must not become a metric's label
		d.Profile = objects.ProfileOf(pod, e.Mirror.Profiles().Pods)
	}
	if err != nil {
		d.Status = berth.StatusError
	} else if slices.ContainsFunc(outcomes, passes) {
		d.Status = berth.StatusPlaced
	}
	e.Decided(d)
}

// shorten keeps the best nodes. It draws among equal ones, so that a burst of pods that all see the same cluster is not sent to one node.
func (e *Extender) shorten(kept []int, outcomes []mirror.Outcome) []int {
	if e.Shortlist == 0 || len(kept) <= e.Shortlist {
		return kept
	}
	rand.Shuffle(len(kept), func(a, b int) { kept[a], kept[b] = kept[b], kept[a] })
	bestFirst := func(a, b int) int { return cmp.Compare(outcomes[b].Total, outcomes[a].Total) }
	if e.Shortlist == 1 {
		return []int{slices.MinFunc(kept, bestFirst)}
	}
	slices.SortFunc(kept, bestFirst)
	return kept[:e.Shortlist]
}

// prioritize keeps the top score for the best, however narrow its lead, and
// spreads the others over the rest of the scale. For a pod with preferences of its own it gives no points, so that those decide.
func (e *Extender) prioritize(ctx context.Context, args *wire.ExtenderArgs) (wire.HostPriorityList, error) {
	names, err := e.namesIn(args)
	if err != nil {
		return nil, err
	}
	if objects.HasPreferences(args.Pod) {
		return wire.HostPriorityList{}, nil
	}
	outcomes := e.recent.take(args.Pod, names)
	if outcomes == nil {
		outcomes, err = e.judge(ctx, args.Pod, names)
	}
	if _, own := errors.AsType[podError](err); own {
		return nil, malformed(err.Error())
	}
	worst, best := math.Inf(1), math.Inf(-1)
	for _, o := range outcomes {
		if passes(o) {
			worst, best = min(worst, o.Total), max(best, o.Total)
		}
	}
	scores := make(wire.HostPriorityList, len(outcomes))
	for i, o := range outcomes {
		scores[i].Host = names[i]
		if passes(o) && o.Total == best {
			scores[i].Score = wire.MaxExtenderPriority
		} else if passes(o) {
			scores[i].Score = min(int64((o.Total-worst)/(best-worst)*float64(wire.MaxExtenderPriority)), wire.MaxExtenderPriority-1)
		}
	}
	return scores, err
}
