package rules

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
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
	// repelling has the terms of all pods' anti-affinity, and watched the terms that gated pods count others by.
	repelling, watched termSet
	// fresh has the terms that are new since the last call of TakeAffected.
	fresh    termSet
	byHolder map[string][]*use
	// reaching counts the watched terms that select pods of other namespaces, by the namespace that they come from, and under "" in all.
	reaching map[string]int
}

// A reservation has room for only so many labels. These limits keep one namespace from using up those of the pods of another.
const (
	maxReachingFromOne = 8
	maxReaching        = 256
)

// marked is the value of every mark. Its key has a space, so no label of a pod's own can be one.
const marked = "yes"

// Set takes note of some pods' terms, in place of those that their holder had before.
func (n *Neighbours) Set(holder string, pods []*corev1.Pod) {
	if n.byHolder == nil {
		n.byHolder, n.reaching = map[string][]*use{}, map[string]int{}
	}
	uses := map[*use]bool{}
	for _, pod := range pods {
		apart := antiAffinityOf(pod)
		for _, t := range apart {
			uses[n.find(&n.repelling, t.repelsMark(), t, "")] = true
		}
		if objects.Gated(pod) {
			for _, t := range append(apart, spreadsOf(pod)...) {
				uses[n.find(&n.watched, t.selectedMark(), t, t.reachesOutOf(pod.Namespace))] = true
			}
		}
	}
	delete(uses, nil)
	for u := range uses {
		u.holders++
	}
	for _, u := range n.byHolder[holder] {
		n.release(u)
	}
	delete(n.byHolder, holder)
	if len(uses) > 0 {
		n.byHolder[holder] = slices.Collect(maps.Keys(uses))
	}
}

// find adds a term if it is new. It returns nil if too many reach out of their namespaces.
func (n *Neighbours) find(set *termSet, mark string, t term, reachesOutOf string) *use {
	if u := set.byMark[mark]; u != nil {
		return u
	}
	if reachesOutOf != "" && (n.reaching[reachesOutOf] == maxReachingFromOne || n.reaching[""] == maxReaching) {
		return nil
	}
	u := &use{term: t, mark: mark, in: set, reachesOutOf: reachesOutOf}
	set.add(u)
	n.fresh.add(u)
	n.countReaching(u, +1)
	return u
}

func (n *Neighbours) release(u *use) {
	u.holders--
	if u.holders == 0 {
		u.in.remove(u)
		n.countReaching(u, -1)
	}
}

func (n *Neighbours) countReaching(u *use, change int) {
	if u.reachesOutOf != "" {
		n.reaching[u.reachesOutOf] += change
		n.reaching[""] += change
	}
}

// TakeAffected returns a function that tells whether the terms that are new since the last
// call give a pod another mark or another limit. It returns nil if there are no new terms.
func (n *Neighbours) TakeAffected() func(*corev1.Pod) bool {
	fresh := n.fresh
	n.fresh = termSet{}
	if len(fresh.byMark) == 0 {
		return nil
	}
	return func(pod *corev1.Pod) bool { return len(fresh.selecting(pod)) > 0 }
}

// Mark adds a pod's marks to some labels.
func (n *Neighbours) Mark(pod *corev1.Pod, labels map[string]string) {
	for _, port := range hostPortsOf(pod) {
		labels[portMark(port)] = marked
	}
	for _, t := range antiAffinityOf(pod) {
		labels[t.repelsMark()] = marked
	}
	for _, u := range n.watched.selecting(pod) {
		labels[u.mark] = marked
	}
}

// AddLimits puts into a request's spec what keeps a gated pod away from others.
func (n *Neighbours) AddLimits(pod *corev1.Pod, spec map[string]json.RawMessage) error {
	for _, t := range antiAffinityOf(pod) {
		if n.watched.byMark[t.selectedMark()] == nil {
			return fmt.Errorf("its anti-affinity selects pods of other namespaces; the gangs that wait may have %d such terms in one namespace, and %d in all", maxReachingFromOne, maxReaching)
		}
	}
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
		delete(spec, key)
		if limits != nil {
			slices.SortStableFunc(limits, func(a, b limit) int { return cmp.Compare(a.Mark, b.Mark) })
			spec[key] = objects.MustJSON(limits)
		}
	}
	return nil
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
	for _, u := range n.repelling.selecting(pod) {
		apart(u.mark, u.over, own[u.mark], "ruled out by another pod's anti-affinity")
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
