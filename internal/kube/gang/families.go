package gang

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/kube/mirror"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// This file splits a group into gangs. Two Jobs may have the same group label by accident, and are then two gangs.
// Or they may have it on purpose, as a launcher and its workers do, and are then one: neither has the gang's size alone.

// A party is the pods of one or more families that are to be one gang.
type party struct {
	families []objects.Family
	pods     []mirror.GroupPod
	// count has its pods that wait or have succeeded. size is 0 if no pod says how large the gang is.
	count, size int
}

// splitGroup returns a roster for each gang that takes room or has a gated pod.
func splitGroup(group mirror.Group, defaultProfile string) (rosters []*roster) {
	slices.SortFunc(group.Pods, func(a, b mirror.GroupPod) int { return comparePods(a.Pod, b.Pod) })
	running, runsIn := runningGangs(group.Pods)
	free := map[objects.Family]*party{}
	for _, p := range group.Pods {
		family := objects.FamilyOf(p.Pod)
		name, runs := runsIn[family.Key]
		switch {
		case p.Planner != nil && !objects.Ended(p.Pod):
			name = p.Plan.Gang
		case p.Planner == nil && (!objects.Gated(p.Pod) || !objects.Live(p.Pod)):
			continue
		case !runs:
			if free[family] == nil {
				free[family] = &party{families: []objects.Family{family}}
			}
			free[family].add(p)
			continue
		}
		running[name].pods = append(running[name].pods, p)
	}
	for _, p := range joinParties(free) {
		running[p.name(group.Name, running)] = p
	}
	for _, name := range slices.Sorted(maps.Keys(running)) {
		rosters = append(rosters, newRoster(group, name, running[name], defaultProfile))
	}
	return rosters
}

// runningGangs returns the gangs that take room, by name and without pods, and the name of each family's gang.
func runningGangs(pods []mirror.GroupPod) (running map[string]*party, runsIn map[string]string) {
	running, runsIn = map[string]*party{}, map[string]string{}
	for _, p := range pods {
		if p.Planner == nil || objects.Ended(p.Pod) {
			continue
		}
		if running[p.Plan.Gang] == nil {
			running[p.Plan.Gang] = new(party)
		}
		for _, key := range append([]string{objects.FamilyOf(p.Pod).Key}, p.Plan.Families...) {
			if _, known := runsIn[key]; !known {
				runsIn[key] = p.Plan.Gang
			}
			if own := running[p.Plan.Gang]; !slices.Contains(own.families, objects.Family{Key: key}) {
				own.families = append(own.families, objects.Family{Key: key})
			}
		}
	}
	return running, runsIn
}

func (p *party) add(pod mirror.GroupPod) {
	p.pods = append(p.pods, pod)
	if pod.Planner == nil {
		size, _ := objects.GroupSize(pod.Pod) // the roster tells of a faulty one
		p.count, p.size = p.count+1, cmp.Or(p.size, size)
	} else if pod.Status.Phase == corev1.PodSucceeded && objects.Owner(pod.Pod).UID != "" {
		p.count++
	}
}

// joinParties leaves out the families that have no gated pod. It joins each of the others, the oldest first, to the first party that it fits into whole.
func joinParties(families map[objects.Family]*party) (joined []*party) {
	all := slices.DeleteFunc(slices.Collect(maps.Values(families)), func(p *party) bool {
		return !slices.ContainsFunc(p.pods, func(pod mirror.GroupPod) bool { return pod.Planner == nil })
	})
	slices.SortFunc(all, func(a, b *party) int {
		return cmp.Or(oldest(a.pods).Compare(oldest(b.pods)), compareNames(a.families[0].Name, b.families[0].Name), cmp.Compare(a.families[0].Key, b.families[0].Key))
	})
	for _, p := range all {
		i := slices.IndexFunc(joined, func(earlier *party) bool { return earlier.size == p.size && earlier.count+p.count <= p.size })
		if i < 0 {
			joined = append(joined, p)
			continue
		}
		to := joined[i]
		to.families, to.pods, to.count = append(to.families, p.families...), append(to.pods, p.pods...), to.count+p.count
	}
	return joined
}

// name is empty if the group's own name will do. Otherwise it is that of the party's first family.
func (p *party) name(group string, taken map[string]*party) string {
	first := p.families[0]
	name := first.Name
	if name == group || p.pods[0].Labels[objects.GroupLabel] == "" {
		name = ""
	}
	if taken[name] == nil {
		return name
	}
	return fmt.Sprintf("%s-%.4x", cmp.Or(first.Name, group), sha256.Sum256([]byte(first.Key)))
}
