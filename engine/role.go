package engine

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine/internal/table"
	"github.com/berth-scheduler/berth/sdk"
)

// A Role is the members of a request that are alike, such as a job's leader or its workers.
type Role struct {
	Name   string    `json:"name"`
	Count  int       `json:"count"`
	Demand Resources `json:"demand,omitempty"`
	// Labels and Spec add to those of the request. Where both have a key, the role's value counts.
	Labels map[string]string          `json:"labels,omitempty"`
	Spec   map[string]json.RawMessage `json:"spec,omitempty"`
}

// The keys of a spec that mean something outside of the plugins that obey them.
const (
	topologyKey = "topology"
	devicesKey  = "devices"
)

// Members returns the number of members, of all roles together.
func (r *Request) Members() int {
	members := r.Count
	for i := range r.Roles {
		members += r.Roles[i].Count
	}
	return max(members, 1)
}

// AllRoles returns the roles, with the labels and the spec of the request added to each. A request
// without roles has one, which has no name. The maps may be the request's own, and must not be changed.
func (r *Request) AllRoles() []Role {
	if len(r.Roles) == 0 {
		return []Role{{Count: r.Members(), Demand: r.Demand, Labels: r.Labels, Spec: r.Spec}}
	}
	roles := make([]Role, len(r.Roles))
	for i := range roles {
		roles[i] = r.completed(r.Roles[i])
	}
	return roles
}

func (r *Request) completed(role Role) Role {
	role.Labels, role.Spec = overlaid(r.Labels, role.Labels), overlaid(r.Spec, role.Spec)
	return role
}

func overlaid[V any](below, above map[string]V) map[string]V {
	if len(above) == 0 {
		return below
	}
	both := maps.Clone(above)
	for key, value := range below {
		if _, overridden := both[key]; !overridden {
			both[key] = value
		}
	}
	return both
}

// roleNamed returns the index of a role, or -1.
func (r *Request) roleNamed(name string) int {
	return slices.IndexFunc(r.Roles, func(role Role) bool { return role.Name == name })
}

// seenAs returns the request that plugins see for one of its roles. It has no roles itself.
func (r *Request) seenAs(name string) *Request {
	if len(r.Roles) == 0 {
		return r
	}
	role, seen := r.completed(r.Roles[r.roleNamed(name)]), *r
	seen.Roles, seen.Count, seen.Demand, seen.Labels, seen.Spec = nil, role.Count, role.Demand, role.Labels, role.Spec
	return &seen
}

// Devices returns what spec.devices asks for each member, by kind. It leaves out what is malformed, which is for a plugin to report.
func (r *Role) Devices() (devices Resources) {
	if spelled := r.Spec[devicesKey]; spelled != nil && json.Unmarshal(spelled, &devices) == nil {
		maps.DeleteFunc(devices, func(_ string, amount sdk.Amount) bool { return amount.Milli() == 0 })
		return devices
	}
	return nil
}

// AllocatesDevices reports whether a profile has an allocator whose manifest has Devices.
// If not, only a cycle can tell what room spec.devices takes.
func (e *Engine) AllocatesDevices(profile string) bool {
	p, err := e.profiles.Load().find(cmp.Or(profile, DefaultProfile))
	return err == nil && p.allocatesDevices()
}

func (p *profile) allocatesDevices() bool {
	return slices.ContainsFunc(p.allocators, func(s *step) bool { return s.plugin.manifest.Devices })
}

// Lacking returns, for each of [Request.AllRoles], how many of its members some placements leave unplaced.
func (r *Request) Lacking(placements []Placement) []int {
	lacking := []int{r.Members()}
	if len(r.Roles) > 0 {
		lacking = make([]int, len(r.Roles))
		for i := range r.Roles {
			lacking[i] = r.Roles[i].Count
		}
	}
	for _, p := range placements {
		lacking[max(r.roleNamed(p.Role), 0)] -= p.Count
	}
	return lacking
}

func (r *Request) validateRoles() error {
	switch {
	case r.Roles == nil:
		return nil
	case len(r.Roles) == 0 || len(r.Roles) > abi.MaxRoles:
		return failure(ErrInvalid, "roles lists %d roles; want 1 to %d, or leave it out", len(r.Roles), abi.MaxRoles)
	case r.Count != 0:
		return failure(ErrInvalid, "roles and count are both set; give each role its own count")
	case len(r.Demand) > 0:
		return failure(ErrInvalid, "roles and demand are both set; give each role its own demand")
	}
	for i := range r.Roles {
		if err := r.validateRole(i); err != nil {
			return fmt.Errorf("roles[%d].%w", i, err)
		}
	}
	if members := r.Members(); members > MaxCount {
		return failure(ErrInvalid, "roles have %d members together; the limit is %d", members, MaxCount)
	}
	return nil
}

// validateRole returns an error that begins with the name of a field.
func (r *Request) validateRole(i int) error {
	role := &r.Roles[i]
	if err := checkName(role.Name); err != nil {
		return failure(ErrInvalid, "name %v; want a name such as \"worker\"", err)
	}
	if first := r.roleNamed(role.Name); first < i {
		return failure(ErrInvalid, "name is %.100q, like that of roles[%d]; give each role a name of its own", role.Name, first)
	}
	if role.Count < 1 || role.Count > MaxCount {
		return failure(ErrInvalid, "count is %d, so the role %.100q has no members or too many; want 1 to %d", role.Count, role.Name, MaxCount)
	}
	if _, set := role.Spec[topologyKey]; set {
		return failure(ErrInvalid, "spec has the key topology; put it in the spec of the request, where it binds all roles together")
	}
	return cmp.Or(
		checkMap("demand", role.Demand, abi.MaxDemands, checkAmount),
		checkMap("labels", role.Labels, MaxEntries, checkText),
		checkMap("spec", role.Spec, MaxEntries, checkJSON),
	)
}

func (r Role) clone() Role {
	r.Demand, r.Labels, r.Spec = maps.Clone(r.Demand), maps.Clone(r.Labels), cloneSpec(r.Spec)
	return r
}

func cloneSpec(spec map[string]json.RawMessage) map[string]json.RawMessage {
	cloned := maps.Clone(spec)
	for key, value := range cloned {
		cloned[key] = bytes.Clone(value)
	}
	return cloned
}

func sameRole(a, b Role) bool {
	return a.Name == b.Name && a.Count == b.Count &&
		slices.Equal(table.AppendDemands(nil, a.Demand), table.AppendDemands(nil, b.Demand)) &&
		maps.Equal(a.Labels, b.Labels) && maps.EqualFunc(a.Spec, b.Spec, sameJSON)
}
