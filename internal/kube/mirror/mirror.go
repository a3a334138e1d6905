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
	holds  int // on all nodes
	// promised has, by node, the footprints of the gated pods that are promised a seat there.
	promised map[string]map[*pod]berth.Resources
	arrivals map[types.UID]arrival
	// These have what has changed since the last call of Changes.
	changedNodes  map[string]bool
	changedGroups map[types.NamespacedName]bool

	synced  atomic.Bool
	changed chan struct{}
}

// Profiles names the profiles for pods that name none.
type Profiles struct{ Pods, Gangs string }

// New returns the mirror of an empty cluster. Nothing else may change the scheduler's candidates.
func New(s *berth.Scheduler, profiles Profiles, logger hclog.Logger) *Mirror {
	return &Mirror{
		scheduler: s, profiles: profiles, logger: logger, changed: make(chan struct{}, 1),
		nodes: map[string]*node{}, pods: map[types.UID]*pod{}, groups: map[types.NamespacedName]*group{},
		promised: map[string]map[*pod]berth.Resources{}, arrivals: map[types.UID]arrival{},
		changedNodes: map[string]bool{}, changedGroups: map[types.NamespacedName]bool{},
	}
}

// Profiles returns the default profiles.
func (m *Mirror) Profiles() Profiles { return m.profiles }

// Synced reports whether every node and pod has been read once.
func (m *Mirror) Synced() bool { return m.synced.Load() }
