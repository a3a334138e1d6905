package engine

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine/internal/table"
)

// DefaultProfile decides the requests that name no profile.
const DefaultProfile = "default"

// DefaultQueue has the requests that name no queue. It always exists.
const DefaultQueue = table.DefaultAccount

// A Request asks for room for one or more members.
type Request struct {
	ID      string `json:"id"`
	Profile string `json:"profile,omitempty"`
	// Count is the number of members, placed all or none. 0 stands for 1.
	Count int `json:"count,omitempty"`
	// Demand is what each member takes. An amount of 0 is no demand.
	Demand Resources         `json:"demand,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	// Spec holds settings for the plugins. Each plugin reads its own keys.
	Spec map[string]json.RawMessage `json:"spec,omitempty"`
	// Only, unless it is nil, lists the ids of the candidates to consider.
	Only []string `json:"only,omitzero"`
	// Exclude lists the ids of candidates to leave out.
	Exclude []string `json:"exclude,omitempty"`
	// TTL, if set, makes the reservation a lease that ends unless it is renewed.
	TTL Duration `json:"ttl,omitzero"`

	// Queue is the queue that the request is charged to. The default is [DefaultQueue].
	Queue string `json:"queue,omitempty"`
	// Priority orders the requests of a queue. A higher one goes first.
	Priority int `json:"priority,omitempty"`
	// Estimate, if set, is the longest that the work is expected to run. Work is never ended for passing it.
	Estimate Duration `json:"estimate,omitzero"`
	// Preemptible, if it points to false, exempts the work from preemption.
	Preemptible *bool `json:"preemptible,omitempty"`
	// NeverPreempts makes the request wait for room, even where its queue would preempt for it.
	NeverPreempts bool `json:"never_preempts,omitempty"`

	// Roles takes the place of Count and Demand, for members that are not all alike. They are placed all or none.
	Roles []Role `json:"roles,omitempty"`
}

// A Duration is a [time.Duration] that JSON spells like "30s".
type Duration time.Duration

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil {
		return fmt.Errorf(`%.40q is not a duration; want one such as "30s" or "250ms", with no unit above hours, as in "48h"`, text)
	}
	*d = Duration(parsed)
	return nil
}

// Validate returns the first thing that is wrong with the request, as an [ErrInvalid].
func (r *Request) Validate() error {
	specBytes := 0
	for _, value := range r.Spec {
		specBytes += len(value)
	}
	for i := range r.Roles {
		for _, value := range r.Roles[i].Spec {
			specBytes += len(value)
		}
	}
	switch {
	case r.Count < 0 || r.Count > MaxCount:
		return failure(ErrInvalid, "count is %d; want 1 to %d", r.Count, MaxCount)
	case r.TTL < 0:
		return failure(ErrInvalid, "ttl is %v; want more than 0", time.Duration(r.TTL))
	case r.Estimate < 0:
		return failure(ErrInvalid, "estimate is %v; want more than 0", time.Duration(r.Estimate))
	case r.Priority < math.MinInt32 || r.Priority > math.MaxInt32:
		return failure(ErrInvalid, "priority is %d; want %d to %d", r.Priority, math.MinInt32, math.MaxInt32)
	case specBytes > MaxSpecBytes:
		return failure(ErrInvalid, "spec has %d bytes; the limit is %d", specBytes, MaxSpecBytes)
	case len(r.Only) > MaxListedIDs || len(r.Exclude) > MaxListedIDs:
		return failure(ErrInvalid, "only or exclude lists over %d ids, which is the limit", MaxListedIDs)
	}
	return cmp.Or(
		checkID(r.ID),
		checkMap("demand", r.Demand, abi.MaxDemands, checkAmount),
		checkMap("labels", r.Labels, MaxEntries, checkText),
		checkMap("spec", r.Spec, MaxEntries, checkJSON),
		r.validateRoles(),
	)
}

func checkJSON(value json.RawMessage) error {
	if !json.Valid(value) {
		return errors.New("is not valid JSON")
	}
	// A guest decodes JSON by recursion, so deep nesting would let a request overflow its stack.
	depth, quoted := 0, false
	for i := 0; i < len(value); i++ {
		switch b := value[i]; {
		case b == '\\':
			i++
		case b == '"':
			quoted = !quoted
		case !quoted && (b == ']' || b == '}'):
			depth--
		case !quoted && (b == '[' || b == '{'):
			depth++
			if depth > MaxSpecDepth {
				return fmt.Errorf("is nested over %d deep, which is the limit", MaxSpecDepth)
			}
		}
	}
	return nil
}

func (r *Request) profile() string { return cmp.Or(r.Profile, DefaultProfile) }

func (r *Request) queue() string { return cmp.Or(r.Queue, DefaultQueue) }

func (r *Request) preemptible() bool { return r.Preemptible == nil || *r.Preemptible }

// Clone returns a copy that shares no memory with the request.
func (r *Request) Clone() Request {
	c := *r
	if r.Preemptible != nil {
		c.Preemptible = new(*r.Preemptible)
	}
	c.Demand, c.Labels = maps.Clone(r.Demand), maps.Clone(r.Labels)
	c.Only, c.Exclude = slices.Clone(r.Only), slices.Clone(r.Exclude)
	c.Spec, c.Roles = cloneSpec(r.Spec), slices.Clone(r.Roles)
	for i, role := range c.Roles {
		c.Roles[i] = role.clone()
	}
	return c
}

// SameAs reports whether two requests ask the same, however they are spelled.
func (r *Request) SameAs(other *Request) bool {
	return r.profile() == other.profile() && r.Members() == other.Members() && r.TTL == other.TTL &&
		r.queue() == other.queue() && r.Priority == other.Priority && r.Estimate == other.Estimate &&
		r.preemptible() == other.preemptible() && r.NeverPreempts == other.NeverPreempts &&
		slices.Equal(table.AppendDemands(nil, r.Demand), table.AppendDemands(nil, other.Demand)) &&
		slices.EqualFunc(r.Roles, other.Roles, sameRole) &&
		maps.Equal(r.Labels, other.Labels) &&
		maps.EqualFunc(r.Spec, other.Spec, sameJSON) &&
		(r.Only == nil) == (other.Only == nil) &&
		slices.Equal(sortedSet(r.Only), sortedSet(other.Only)) &&
		slices.Equal(sortedSet(r.Exclude), sortedSet(other.Exclude))
}

func sameJSON(a, b json.RawMessage) bool {
	decode := func(data []byte) (value any) {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		_ = decoder.Decode(&value) // the request has been validated
		return value
	}
	return bytes.Equal(a, b) || reflect.DeepEqual(decode(a), decode(b))
}

func sortedSet(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }
