package gang

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"

	"github.com/berth-scheduler/berth/internal/kube/objects"
	"github.com/berth-scheduler/berth/internal/kube/rules"
)

// checkShapes refuses members that differ where they must not, or need something that Berth doesn't model.
func checkShapes(members []objects.Member, env environment) error {
	firstOf := map[string]objects.Member{} // by role
	for _, m := range members {
		if what := differenceInGang(members[0], m); what != "" {
			return fmt.Errorf("the pods %s and %s differ in their %s, which must be the same in a whole group", members[0].Name, m.Name, what)
		}
		if first, seen := firstOf[objects.RoleOf(m.Pod)]; !seen {
			firstOf[objects.RoleOf(m.Pod)] = m
		} else if what := differenceInRole(first, m); what != "" {
			return fmt.Errorf("the pods %s and %s differ in their %s; give each kind of pod its own value of the label %s", first.Name, m.Name, what, objects.RoleLabel)
		}
		if what := rules.Unmodelled(&m.Spec); what != "" {
			return fmt.Errorf("the pod %s has %s, which Berth doesn't model for gangs", m.Name, what)
		}
		if _, err := zonalVolumes(m.Pod, env); err != nil {
			return err
		}
	}
	return nil
}

// differenceInGang names the first thing that two members must share and don't, or returns "".
func differenceInGang(a, b objects.Member) string {
	switch {
	case a.Size != b.Size:
		return "group size"
	case a.Request.Profile != b.Request.Profile:
		return "profile"
	case a.Request.Queue != b.Request.Queue:
		return "queue"
	case a.Topology != b.Topology:
		return "topology"
	case schedulinghelper.PodPriority(a.Pod) != schedulinghelper.PodPriority(b.Pod):
		return "priority"
	}
	return ""
}

// differenceInRole is differenceInGang for two members of one role.
func differenceInRole(a, b objects.Member) string {
	switch {
	case !maps.Equal(a.Request.Demand, b.Request.Demand):
		return "resource requests"
	case !reflect.DeepEqual(objects.RequiredNodes(a.Pod), objects.RequiredNodes(b.Pod)) || !reflect.DeepEqual(a.Spec.Tolerations, b.Spec.Tolerations):
		return "node affinity or tolerations"
	}
	for _, m := range []objects.Member{a, b} {
		for _, key := range slices.Sorted(maps.Keys(m.Request.Spec)) {
			if key != objects.TopologyKey && !slices.Equal(a.Request.Spec[key], b.Request.Spec[key]) {
				return key
			}
		}
	}
	return ""
}

func zonalVolumes(pod *corev1.Pod, env environment) (zonal []rules.Volume, err error) {
	for _, given := range pod.Spec.Volumes {
		if given.PersistentVolumeClaim == nil {
			continue
		}
		volume, err := env.volumeOf(given.PersistentVolumeClaim.ClaimName)
		if err != nil {
			return nil, fmt.Errorf("the pod %s has the volume claim %s: %w", pod.Name, given.PersistentVolumeClaim.ClaimName, err)
		}
		if volume.IsZonal() {
			zonal = append(zonal, volume)
		}
	}
	return zonal, nil
}

// nodeRules returns which nodes a pod may be pinned to.
func nodeRules(pod *corev1.Pod, env environment) (rules.Nodes, error) {
	var err error
	nodes := rules.NodesFor(pod)
	nodes.Volumes, err = zonalVolumes(pod, env)
	return nodes, err
}
