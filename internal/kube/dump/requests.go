package dump

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/input"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// A podState is what Requests keeps of any pod.
type podState struct {
	// group is "NAMESPACE/GROUP" for a pod that counts towards a group's size.
	group string
	// pending is nil unless the pod waits for a node.
	pending *pendingPod
}

type pendingPod struct {
	name    string
	created time.Time
	request berth.Request
	// fault says what is wrong with the pod's labels or annotations.
	fault error

	// The rest is set only for a pod at Berth's gate.
	gang     gangKey
	size     int
	role     string
	topology objects.Topology
}

// A gangKey is the same for the pods that belong in one request.
type gangKey struct {
	group  string
	family objects.Family
}

func stateOf(pod *corev1.Pod) (state podState) {
	// A pod that has succeeded is not created again, so its group doesn't lack it.
	if group := pod.Labels[objects.GroupLabel]; group != "" && (objects.Live(pod) || pod.Status.Phase == corev1.PodSucceeded) {
		state.group = pod.Namespace + "/" + group
	}
	if pod.Spec.NodeName != "" || !objects.Live(pod) {
		return state
	}
	// With no default profile, a request names one only if its pod does. The user's configuration may have no other.
	const defaultProfile = ""
	p := &pendingPod{name: pod.Name, created: pod.CreationTimestamp.Time}
	if objects.Gated(pod) {
		var m objects.Member
		m, p.fault = objects.ReadMember(pod, defaultProfile)
		p.request, p.size, p.topology = m.Request, m.Size, m.Topology
		if state.group != "" { // otherwise it is a gang of one
			p.gang, p.role = gangKey{state.group, objects.FamilyOf(pod)}, pod.Labels[objects.RoleLabel]
		}
	} else {
		p.request, p.fault = objects.Request(pod, defaultProfile)
		p.request.Demand = objects.Footprint(pod)
	}
	p.request.ID = pod.Namespace + "/" + pod.Name // a faulty pod needs it too, for its warning
	p.request.Priority = int(schedulinghelper.PodPriority(pod))
	p.request.Queue = pod.Labels[objects.QueueLabel]
	p.request.Only = pinnedTo(pod)
	state.pending = p
	return state
}

// pinnedTo lists the nodes that a pod's affinity allows by name, or returns nil if it may allow others.
// A DaemonSet's pods are pinned in this way. objects.Request leaves that rule to kube-scheduler, which is absent here.
func pinnedTo(pod *corev1.Pod) (nodes []string) {
	required := objects.RequiredNodes(pod)
	if required == nil {
		return nil
	}
	for _, term := range required.NodeSelectorTerms {
		i := slices.IndexFunc(term.MatchFields, func(field corev1.NodeSelectorRequirement) bool {
			return field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn
		})
		if i < 0 {
			return nil
		}
		nodes = append(nodes, term.MatchFields[i].Values...)
	}
	return nodes
}

// Requests returns a file's pending pods, oldest first. A gang takes the place of its oldest
// pod. The notes say what was left out, or may surprise.
func Requests(r io.Reader) (requests []berth.Request, notes []string, err error) {
	c, err := read(r, stateOf)
	if err != nil {
		return nil, nil, err
	}
	if len(c.pods) == 0 {
		return nil, nil, input.AtLine(1, errors.New("it has no pods; want the output of "+Command))
	}
	var pending []*pendingPod
	for _, state := range c.pods {
		if state.pending != nil {
			pending = append(pending, state.pending)
		}
	}
	if pending == nil {
		c.notes.add("no pod is waiting for a node, so there are no requests")
	}
	slices.SortFunc(pending, comparePods)
	pending = slices.DeleteFunc(pending, func(p *pendingPod) bool {
		if p.fault != nil {
			c.notes.add("warning: left out the pod %s: %v", p.request.ID, p.fault)
		}
		return p.fault != nil
	})
	gangs := gangRequests(c, pending)
	for _, p := range pending {
		request, stands := p.request, true
		if p.gang != (gangKey{}) {
			request, stands = gangs[p]
		}
		if !stands {
			continue
		}
		if err := request.Validate(); err != nil {
			c.notes.add("warning: left out %s: %v", request.ID, err)
			continue
		}
		requests = append(requests, request)
	}
	return requests, c.notes, nil
}

// comparePods sorts by age. Kubernetes records whole seconds, so ties are common. Among them, "worker-2" goes before "worker-10".
func comparePods(a, b *pendingPod) int {
	return cmp.Or(a.created.Compare(b.created), cmp.Compare(len(a.request.ID), len(b.request.ID)), cmp.Compare(a.request.ID, b.request.ID))
}
