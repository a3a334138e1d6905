package rules

import (
	"cmp"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// Neighbours models the rules by which pods keep away from each other: host ports, required anti-affinity and hard spread constraints.
//
// A filter can count members only by one label. So a pod's reservation gets a label, called a mark, for each
// host port, for each term of its anti-affinity, and for each selector of a waiting gang that selects it.
// The zero value knows no pods. It is for one goroutine at a time.
type Neighbours struct {
	// repelling has the terms of all pods' anti-affinity, and watched the selections that gated pods count. Both are by mark.
	repelling, watched map[string]*use
	byHolder           map[string][]*use
	fresh              []*use
}

// A use is a term, for as long as any holder has it.
type use struct {
	term
	mark    string
	in      map[string]*use
	holders int
}

// marked is the value of every mark. Its key has a space, so no label of a pod's own can be one.
const marked = "yes"

// Set takes note of some pods' terms, in place of those that their holder had before.
func (n *Neighbours) Set(holder string, pods []*corev1.Pod) {
	if n.byHolder == nil {
		n.repelling, n.watched, n.byHolder = map[string]*use{}, map[string]*use{}, map[string][]*use{}
	}
	var uses []*use
	add := func(in map[string]*use, mark string, t term) {
		if in[mark] == nil {
			in[mark] = &use{term: t, mark: mark, in: in}
			n.fresh = append(n.fresh, in[mark])
		}
		if u := in[mark]; !slices.Contains(uses, u) {
			u.holders, uses = u.holders+1, append(uses, u)
		}
	}
	for _, pod := range pods {
		apart := antiAffinityOf(pod)
		for _, t := range apart {
			add(n.repelling, t.repelsMark(), t)
		}
		if objects.Gated(pod) {
			for _, t := range append(apart, spreadsOf(pod)...) {
				add(n.watched, t.selectedMark(), t)
			}
		}
	}
	for _, u := range n.byHolder[holder] {
		if u.holders--; u.holders == 0 {
			delete(u.in, u.mark)
		}
	}
	if n.byHolder[holder] = uses; uses == nil {
		delete(n.byHolder, holder)
	}
}

// TakeAffected returns a function that tells whether the terms that are new since the last
// call give a pod another mark or another limit. It returns nil if there are no new terms.
func (n *Neighbours) TakeAffected() func(*corev1.Pod) bool {
	fresh := n.fresh
	if n.fresh = nil; fresh == nil {
		return nil
	}
	return func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(fresh, func(u *use) bool { return u.selects(pod) })
	}
}

// Mark adds a pod's marks to some labels.
func (n *Neighbours) Mark(pod *corev1.Pod, labels map[string]string) {
	for _, port := range hostPortsOf(pod) {
		labels[portMark(port)] = marked
	}
	for _, t := range antiAffinityOf(pod) {
		labels[t.repelsMark()] = marked
	}
	for mark, u := range n.watched {
		if u.selects(pod) {
			labels[mark] = marked
		}
	}
}

// AddLimits puts into a request's spec what keeps a gated pod away from others.
func (n *Neighbours) AddLimits(pod *corev1.Pod, spec map[string]json.RawMessage) {
	byKey := map[string][]limit{onNodeKey: nil, inDomainKey: nil}
	for _, l := range n.limitsOf(pod) {
		if l.Over == corev1.LabelHostname && !l.Skew { // each node has a host name of its own
			l.Over = ""
		}
		key := inDomainKey
		if l.Over == "" {
			key = onNodeKey
		}
		byKey[key] = append(byKey[key], l)
	}
	for key, limits := range byKey {
		if delete(spec, key); limits != nil {
			slices.SortStableFunc(limits, func(a, b limit) int { return cmp.Compare(a.Mark, b.Mark) })
			spec[key] = objects.MustJSON(limits)
		}
	}
}

func (n *Neighbours) limitsOf(pod *corev1.Pod) (limits []limit) {
	apart := func(mark, over string, own bool, reason string) {
		l := limit{Mark: mark, Over: over, Own: own, Reason: reason}
		if own {
			l.Most = 1
		}
		limits = append(limits, l)
	}
	for _, port := range hostPortsOf(pod) {
		apart(portMark(port), "", true, "with the host port "+port+" in use")
	}
	own := map[string]bool{}
	for _, t := range antiAffinityOf(pod) {
		own[t.repelsMark()] = true
		apart(t.selectedMark(), t.over, t.selects(pod), "ruled out by the pod's anti-affinity")
	}
	for mark, u := range n.repelling {
		if u.selects(pod) {
			apart(mark, u.over, own[mark], "ruled out by another pod's anti-affinity")
		}
	}
	for _, t := range spreadsOf(pod) {
		l := limit{Mark: t.selectedMark(), Most: t.maxSkew, Own: t.selects(pod), Reason: "at the most skew that the pod allows over " + t.over}
		if t.minDomains > 1 { // kube-scheduler sees only a pinned pod's own node, which is fewer domains than that
			limits = append(limits, l)
		}
		l.Over, l.Skew, l.MinDomains = t.over, true, t.minDomains
		limits = append(limits, l)
	}
	return limits
}

func portMark(port string) string { return "uses port " + port }
