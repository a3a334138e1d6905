package dump

import (
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/input"
	"github.com/berth-scheduler/berth/internal/kube/objects"
	"github.com/berth-scheduler/berth/sdk"
)

// A load is what a pod takes of its node. It is zero for a pod that takes no room.
type load struct {
	node      string
	footprint berth.Resources
}

func loadOf(pod *corev1.Pod) load {
	if pod.Spec.NodeName == "" || objects.Ended(pod) {
		return load{}
	}
	return load{pod.Spec.NodeName, objects.Footprint(pod)}
}

// Candidates returns a file's nodes in the order of their names, with their pods counted as
// used. The notes say what was left out, or may surprise.
func Candidates(r io.Reader) (candidates []berth.Candidate, notes []string, err error) {
	c, err := read(r, loadOf)
	if err != nil {
		return nil, nil, err
	}
	if len(c.nodes) == 0 {
		return nil, nil, input.AtLine(1, errors.New("it has no nodes; want the output of "+Command))
	}
	if len(c.pods) == 0 {
		c.notes.add("the file has no pods, so every node is empty; %s prints both", Command)
	}
	used, strays := usedByNode(c)
	if strays > 0 {
		c.notes.add("left out %d of %d pods: their nodes are not in the file", strays, len(c.pods))
	}
	for _, name := range slices.Sorted(maps.Keys(c.nodes)) {
		candidate, err := objects.Candidate(c.nodes[name])
		if err != nil {
			for _, fault := range slices.Sorted(strings.SplitSeq(err.Error(), "\n")) {
				c.notes.add("warning: left out a metric of the node %s: %s", name, fault)
			}
		}
		candidate.Used = used[name]
		// In a cluster, kube-scheduler keeps pods off such a node. Here nothing else would.
		candidate.Cordoned = candidate.Cordoned || objects.NotReady(c.nodes[name])
		if err := candidate.Validate(); err != nil {
			c.notes.add("warning: left out the node %s: %v", name, err)
			continue
		}
		if _, allowsPods := candidate.Capacity[string(corev1.ResourcePods)]; !allowsPods && !candidate.Cordoned {
			c.notes.add("warning: the node %s has no status.allocatable.pods, so no imported pod fits on it", name)
		}
		candidates = append(candidates, candidate)
	}
	return candidates, c.notes, nil
}

// usedByNode adds up the loads. It also counts the pods whose node is unknown.
func usedByNode(c *cluster[load]) (used map[string]berth.Resources, strays int) {
	used = make(map[string]berth.Resources, len(c.nodes))
	for name := range c.nodes {
		used[name] = berth.Resources{}
	}
	for _, pod := range c.pods {
		total, known := used[pod.node]
		if !known {
			if pod.node != "" {
				strays++
			}
			continue
		}
		for name, amount := range pod.footprint {
			sum := total[name].Milli()
			total[name] = berth.Milli(sum + min(amount.Milli(), sdk.MaxMilli-sum)) // stops at the largest amount
		}
	}
	return used, strays
}
