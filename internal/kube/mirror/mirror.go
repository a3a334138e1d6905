// Package mirror keeps a scheduler's candidates and reservations in step with a cluster.
//
// A node is a candidate. A pod that takes room is a reservation of its footprint. That is either a
// bound pod, which counts as used, or a hold: a gang's pod that has a seat and is not yet bound.
// The step from one to the other is one exchange, so each pod counts exactly once at any moment.
//
// The mirror keeps no account of room. It asks the scheduler, and passes room that is only expected
// to be taken as an overlay.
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

	// changing is held from the start of a change until the scheduler has it too.
	// Whoever has this lock therefore sees the same cluster in both.
	changing sync.Mutex
	pending  pending

	// mu guards the rest. It is never held while a plugin runs.
	mu     sync.RWMutex
	nodes  map[string]*node
	pods   map[types.UID]*pod
	groups map[types.NamespacedName]*group
	// nominated has the pods that have preempted others, and wait for those to go.
	nominated map[*pod]struct{}
	promises  map[types.UID]promise

	synced  atomic.Bool
	room    atomic.Uint64
	changed chan struct{}
}

// Profiles names the profiles for pods that name none.
type Profiles struct{ Pods, Gangs string }

// New returns the mirror of an empty cluster. Nothing else may change the scheduler's candidates.
func New(s *berth.Scheduler, profiles Profiles, logger hclog.Logger) *Mirror {
	return &Mirror{
		scheduler: s, profiles: profiles, logger: logger, changed: make(chan struct{}, 1),
		nodes: map[string]*node{}, pods: map[types.UID]*pod{}, groups: map[types.NamespacedName]*group{},
		nominated: map[*pod]struct{}{}, promises: map[types.UID]promise{},
	}
}

// Profiles returns the default profiles.
func (m *Mirror) Profiles() Profiles { return m.profiles }

// Synced reports whether every node and pod has been read once.
func (m *Mirror) Synced() bool { return m.synced.Load() }

// RoomVersion is a number that rises whenever a request that didn't fit before might fit now.
func (m *Mirror) RoomVersion() uint64 { return m.room.Load() }

// NoteRoom raises [Mirror.RoomVersion].
func (m *Mirror) NoteRoom() {
	m.room.Add(1)
	m.noteChange()
}

// Changed has a value after a group, or [Mirror.RoomVersion], has changed.
func (m *Mirror) Changed() <-chan struct{} { return m.changed }

func (m *Mirror) noteChange() {
	select {
	case m.changed <- struct{}{}:
	default:
	}
}
