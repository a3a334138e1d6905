package dump

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// gangRequests makes requests of the gated pods among some sorted ones. Each request is listed under its oldest pod.
func gangRequests(c *cluster[podState], pending []*pendingPod) map[*pendingPod]berth.Request {
	present := map[string]int{} // pods, by group
	for _, state := range c.pods {
		present[state.group]++
	}
	gated := slices.DeleteFunc(slices.Clone(pending), func(p *pendingPod) bool { return p.gang == gangKey{} })
	requests := map[*pendingPod]berth.Request{}
	for _, group := range partition(gated, func(p *pendingPod) string { return p.gang.group }) {
		name, size := group[0].gang.group, group[0].size
		if present[name] < size {
			c.notes.add("warning: the group %s has %d of its %d pods; only those are requested", name, present[name], size)
		}
		var gangs [][]*pendingPod
		for _, pods := range partition(group, func(p *pendingPod) gangKey { return p.gang }) {
			if why := whyNotOne(pods); why != "" {
				c.notes.add("warning: split the group %s into several requests: %s", name, why)
				gangs = append(gangs, partition(pods, likenessOf)...)
			} else {
				gangs = append(gangs, pods)
			}
		}
		_, podHasName := c.pods[name]
		for _, pods := range gangs {
			id := name
			if len(gangs) > 1 || podHasName { // ids must differ, and no pod's name has a slash
				id += "/" + pods[0].name
			}
			requests[pods[0]] = gangRequest(id, pods)
		}
	}
	return requests
}

// partition groups the pods that have the same key. It keeps their order, within the parts and among them.
func partition[K comparable](pods []*pendingPod, key func(*pendingPod) K) (parts [][]*pendingPod) {
	indexes := map[K]int{}
	for _, p := range pods {
		k := key(p)
		if _, seen := indexes[k]; !seen {
			indexes[k] = len(parts)
			parts = append(parts, nil)
		}
		parts[indexes[k]] = append(parts[indexes[k]], p)
	}
	return parts
}

// A likeness is equal for pods that are alike. Maps and lists are in it as JSON, to make it comparable.
type likeness struct {
	// A request has one of each of these.
	profile, queue, only string
	priority             int
	topology             objects.Topology
	// These may differ between its roles.
	role, demand, spec string
}

func likenessOf(p *pendingPod) likeness {
	r := &p.request
	return likeness{
		profile: r.Profile, queue: r.Queue, only: string(objects.MustJSON(r.Only)), priority: r.Priority, topology: p.topology,
		role: p.role, demand: string(objects.MustJSON(r.Demand)), spec: string(objects.MustJSON(withoutTopology(r.Spec))),
	}
}

// difference names the first thing that keeps two pods from being in one request, or returns "".
func (a likeness) difference(b likeness) string {
	switch {
	case a.profile != b.profile:
		return "profile"
	case a.queue != b.queue:
		return "queue"
	case a.priority != b.priority:
		return "priority"
	case a.topology != b.topology:
		return "topology"
	case (a.role == "") != (b.role == ""):
		return "label " + objects.RoleLabel + ", which only one has"
	case a.role == b.role && a.demand != b.demand:
		return "resource requests"
	case a.role == b.role && a.spec != b.spec, a.only != b.only:
		return "node selector, affinity, tolerations or spec"
	}
	return ""
}

// whyNotOne says why some pods cannot be one request, or returns "".
func whyNotOne(pods []*pendingPod) string {
	firstOfRole := map[string]*pendingPod{}
	for _, p := range pods {
		other := firstOfRole[p.role]
		if other == nil {
			firstOfRole[p.role], other = p, pods[0]
		}
		if what := likenessOf(other).difference(likenessOf(p)); what != "" {
			return fmt.Sprintf("the pods %s and %s differ in their %s", other.name, p.name, what)
		}
	}
	return ""
}

// gangRequest makes one request of pods in which whyNotOne finds no fault.
func gangRequest(id string, pods []*pendingPod) berth.Request {
	r := pods[0].request
	r.ID, r.Labels = id, sharedLabels(pods)
	if pods[0].role == "" {
		r.Count = len(pods)
		return r
	}
	// Only the request may have the topology, as it binds all roles together.
	topology := r.Spec[objects.TopologyKey]
	r.Demand, r.Spec = nil, nil
	if topology != nil {
		r.Spec = map[string]json.RawMessage{objects.TopologyKey: topology}
	}
	for _, members := range partition(pods, func(p *pendingPod) string { return p.role }) {
		first, labels := members[0], sharedLabels(members)
		for key := range r.Labels {
			delete(labels, key)
		}
		r.Roles = append(r.Roles, berth.Role{Name: first.role, Count: len(members), Demand: first.request.Demand, Labels: labels, Spec: withoutTopology(first.request.Spec)})
	}
	return r
}

func sharedLabels(pods []*pendingPod) map[string]string {
	shared := maps.Clone(pods[0].request.Labels)
	for _, p := range pods[1:] {
		maps.DeleteFunc(shared, func(key, value string) bool {
			its, has := p.request.Labels[key]
			return !has || its != value
		})
	}
	return shared
}

func withoutTopology(spec map[string]json.RawMessage) map[string]json.RawMessage {
	spec = maps.Clone(spec)
	delete(spec, objects.TopologyKey)
	return spec
}
