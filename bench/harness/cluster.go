package harness

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/berth-scheduler/berth"
)

const (
	// PodsPerNode is the kubelet's default limit. The peers always check it, so
	// Berth is given it as one more resource.
	PodsPerNode = 110
	// HeldPods is how many of the latest pods stay reserved.
	HeldPods = 200

	mebibyte = 1 << 20
	gibibyte = 1 << 30
)

// A Size is an amount of CPU and memory.
type Size struct{ MilliCPU, Memory int64 }

func (s Size) resources(pods int64) berth.Resources {
	return berth.Resources{"cpu": berth.Milli(s.MilliCPU), "memory": berth.Units(s.Memory), "pods": berth.Units(pods)}
}

// A Node is a machine, partly taken by one pod that was there before.
type Node struct {
	Name           string
	Capacity, Used Size
}

// Candidate returns the node as Berth takes it.
func (n Node) Candidate() berth.Candidate {
	return berth.Candidate{ID: n.Name, Capacity: n.Capacity.resources(PodsPerNode), Used: n.Used.resources(1)}
}

// WithOtherUse returns the node with 5% to 95% of each resource used.
func (n Node) WithOtherUse(random *rand.Rand) Node {
	part := func(whole int64) int64 { return int64(float64(whole) * (0.05 + 0.9*random.Float64())) }
	n.Used = Size{part(n.Capacity.MilliCPU), part(n.Capacity.Memory)}
	return n
}

// Nodes yields n nodes of 16 to 128 cores and 2 to 8 GiB a core. Each resource
// is 5% to 95% used, so a large pod finds some of them full.
func Nodes(n int) iter.Seq[Node] {
	return func(yield func(Node) bool) {
		random := Rand(0)
		for i := range n {
			cores := int64(16) << random.IntN(4)
			capacity := Size{cores * 1000, cores * 2 * gibibyte << random.IntN(3)}
			if !yield(Node{Name: fmt.Sprintf("node-%06d", i), Capacity: capacity}.WithOtherUse(random)) {
				return
			}
		}
	}
}

// PutNodes gives a scheduler n nodes one by one, so that no second copy of the
// cluster adds to the process's memory.
func PutNodes(s *berth.Scheduler, n int) error {
	for node := range Nodes(n) {
		if err := s.Put(node.Candidate()); err != nil {
			return err
		}
	}
	return nil
}

// A Mix says how often the sizes of pods repeat.
type Mix struct {
	Name string
	// Shapes is the number of sizes; 0 gives each pod a size of its own.
	Shapes int
}

// The mixes of pods: no two alike, and the replicas of a few deployments.
var (
	Distinct = Mix{Name: "distinct"}
	Replicas = Mix{Name: "20-shapes", Shapes: 20}
	Mixes    = []Mix{Distinct, Replicas}
)

// Pods returns a source of pods of 0.1 to 4 cores and 128 MiB to 8 GiB.
func (m Mix) Pods() func() (name string, size Size) {
	random := Rand(1)
	var drawn int64
	draw := func() Size {
		drawn++ // in the low bits of the memory, it keeps sizes from repeating by chance
		return Size{100 + random.Int64N(3900), (128+random.Int64N(8064))*mebibyte + drawn}
	}
	shapes := make([]Size, m.Shapes)
	for i := range shapes {
		shapes[i] = draw()
	}
	name := Names("pod")
	return func() (string, Size) {
		if len(shapes) == 0 {
			return name(), draw()
		}
		return name(), shapes[random.IntN(len(shapes))]
	}
}

// Requests returns the pods of [Mix.Pods] as Berth takes them.
func (m Mix) Requests() func() berth.Request {
	next := m.Pods()
	return func() berth.Request {
		name, size := next()
		return berth.Request{ID: name, Demand: size.resources(1)}
	}
}

// Names returns a source of ids that never repeat.
func Names(prefix string) func() string {
	n := 0
	return func() string {
		n++
		return prefix + "-" + strconv.Itoa(n)
	}
}

// ClusterProfile scores resources as kube-scheduler does by default.
func ClusterProfile() berth.Profile {
	scored := []byte(`{"resources": {"cpu": 1, "memory": 1}}`)
	return berth.Profile{
		Scorers: []berth.Entry{{Plugin: "least-allocated", Config: scored}, {Plugin: "balanced-allocation", Config: scored}},
		Picker:  &berth.Entry{Plugin: "max-score"},
	}
}

// OpenCluster returns Berth's side for a mix of pods over a number of nodes.
func OpenCluster(tb testing.TB, nodes int, mix Mix) *Stream {
	tb.Helper()
	s := Open(tb, ClusterProfile())
	Must(tb, PutNodes(s, nodes))
	return NewStream(tb.Context(), s, HeldPods, mix.Requests())
}
