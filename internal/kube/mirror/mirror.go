// Package mirror keeps a scheduler's candidates in step with a cluster.
//
// A node is a candidate. A bound pod is part of the node's used, and a member
// without demand, so that plugins can count it. A gang's member that has a seat
// and is not yet bound is a hold: a reservation of its footprint. Each pod is
// exactly one of these at a time, as the lock covers the step from one to the other.
package mirror

import (
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth"
)

// A Mirror is safe for concurrent use.
type Mirror struct {
	scheduler *berth.Scheduler
	profiles  Profiles
	logger    hclog.Logger

	mu       sync.RWMutex
	nodes    map[string]*node
	pods     map[types.UID]*pod
	groups   map[types.NamespacedName]*group
	promises promises
	// nominated have preempted others, and wait for them to go.
	nominated map[*pod]struct{}

	synced  atomic.Bool
	room    atomic.Uint64
	changed chan struct{}
}

// Profiles names those for pods that name none.
type Profiles struct{ Pods, Gangs string }

// New returns the mirror of an empty cluster. Nothing else may change the scheduler's candidates.
func New(s *berth.Scheduler, profiles Profiles, logger hclog.Logger) *Mirror {
	return &Mirror{
		scheduler: s, profiles: profiles, logger: logger, changed: make(chan struct{}, 1),
		nodes: map[string]*node{}, pods: map[types.UID]*pod{}, groups: map[types.NamespacedName]*group{}, nominated: map[*pod]struct{}{},
	}
}

// Profiles returns the default profiles.
func (m *Mirror) Profiles() Profiles { return m.profiles }

// Synced reports whether every node and pod has been read once.
func (m *Mirror) Synced() bool { return m.synced.Load() }

// Room is a number that rises whenever a request that didn't fit now might.
func (m *Mirror) Room() uint64 { return m.room.Load() }

// NoteRoom raises [Mirror.Room].
func (m *Mirror) NoteRoom() {
	m.room.Add(1)
	m.noteChange()
}

// Changed has a value after a group, or [Mirror.Room], has changed.
func (m *Mirror) Changed() <-chan struct{} { return m.changed }

func (m *Mirror) noteChange() {
	select {
	case m.changed <- struct{}{}:
	default:
	}
}
