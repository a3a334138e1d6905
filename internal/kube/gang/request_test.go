package gang

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/kube/objects"
	"github.com/berth-scheduler/berth/internal/kube/rules"
	"github.com/berth-scheduler/berth/queue"
)

func TestARequestHasOnlyTheLabelsThatAllOfItsPodsShare(t *testing.T) {
	r := requestOf(t, pod("a", 2, labelled("rank", "0")), pod("b", 2, labelled("rank", "1")))
	assert.Equal(t, []any{"ns/g", "gangs", "default", 2}, []any{r.ID, r.Profile, r.Queue, r.Count})
	assert.Equal(t, map[string]string{objects.GroupLabel: "g", "berth.io/namespace": "ns"}, r.Labels)
}

func TestWhatARequestTellsTheQueue(t *testing.T) {
	urgent, hour := spec(t, `priority: 7`), spec(t, `activeDeadlineSeconds: 3600`)
	r := requestOf(t, pod("a", 2, urgent, hour), pod("b", 2, urgent, hour, annotated("estimate", "90m"), spec(t, `preemptionPolicy: Never`)))
	assert.Equal(t, []any{7, berth.Duration(90 * time.Minute), true}, []any{r.Priority, r.Estimate, r.NeverPreempts})
	assert.Zero(t, requestOf(t, pod("a", 2, hour), pod("b", 2)).Estimate, "one pod may run for ever")
}

func TestWhichQueueAPodGets(t *testing.T) {
	s := newSettings(berth.Config{Queues: map[string]queue.Settings{
		"vision": {Namespaces: []string{"vision", "cameras", "shared"}}, "spot": {Namespaces: []string{"vision", "shared"}},
	}})
	for _, c := range []struct{ namespace, label, want string }{
		{"cameras", "", "vision"},
		{"vision", "", "vision"},
		{"vision", "spot", "spot"},
		{"other", "", "default"},
		{"shared", "", "the namespace shared has several queues; name one in the label berth.io/queue: spot, vision"},
		{"other", "vision", `the label berth.io/queue is "vision", but the namespace other can use only: default`},
		{"cameras", "default", `the label berth.io/queue is "default", but the namespace cameras can use only: vision`},
	} {
		p := pod("a", 1, labelled(objects.QueueLabel, c.label))
		p.Namespace = c.namespace
		got, err := s.queueOf(p.Pod)
		if err != nil {
			got = err.Error()
		}
		assert.Equal(t, c.want, got)
	}
	_, err := newSettings(berth.Config{Queues: map[string]queue.Settings{"default": {Namespaces: []string{"few"}}}}).queueOf(pod("a", 1).Pod)
	assert.ErrorContains(t, err, "no queue lists the namespace ns")
}

func TestSeating(t *testing.T) {
	type seats = map[types.UID]objects.Seat
	claiming := func(name string) option { return spec(t, `volumes: [{persistentVolumeClaim: {claimName: `+name+`}}]`) }
	for name, c := range map[string]struct {
		group      pods
		placements []berth.Placement
		want       seats
	}{
		"pods take nodes in the picker's sequence": {
			pods{pod("a", 3), pod("b", 3), pod("c", 3)}, []berth.Placement{{Candidate: "b1", Count: 2}, {Candidate: "a1", Count: 1}},
			seats{"a": {Node: "b1", Slot: 0}, "b": {Node: "b1", Slot: 1}, "c": {Node: "a1", Slot: 2}},
		},
		"a replacement has its own slot": {
			pods{pod("a", 3, bound("a1", 0)), pod("x", 3)}, []berth.Placement{{Candidate: "a2", Count: 1, Role: "worker"}}, seats{"x": {Node: "a2", Slot: 1}},
		},
		"each role takes its own placements": {
			pods{pod("a", 3, as("launcher")), pod("b", 3, as("worker")), pod("c", 3, as("worker"))},
			[]berth.Placement{{Candidate: "a1", Count: 1, Role: "launcher"}, {Candidate: "b1", Count: 2, Role: "worker"}},
			seats{"a": {Node: "a1", Slot: 2}, "b": {Node: "b1", Slot: 0}, "c": {Node: "b1", Slot: 1}},
		},
		"pods with volumes in different zones are placed apart": {
			pods{pod("a", 2, claiming("a")), pod("b", 2, claiming("b"))},
			[]berth.Placement{{Candidate: "b1", Count: 1, Role: "main 2"}, {Candidate: "a1", Count: 1, Role: "main"}},
			seats{"a": {Node: "a1", Slot: 0}, "b": {Node: "b1", Slot: 1}},
		},
	} {
		assert.Equal(t, c.want, requestOf(t, c.group...).seat(c.placements), name)
	}
}

func TestWhatARunningGangIsBookedFor(t *testing.T) {
	running := pod("a", 2, bound("a1", 0))
	for name, c := range map[string]struct {
		after   pods
		later   time.Duration
		on      string
		missing int
	}{
		"a pod that is stopping keeps its room":         {pods{running, pod("b", 2, bound("a2", 1), deleted)}, 0, "a1 a2", 0},
		"a lost member's room is kept":                  {pods{running}, time.Minute, "a1 a2", 0},
		"but not beyond the timeout":                    {pods{running}, time.Minute + 1, "a1", 0},
		"nor once its replacement waits":                {pods{running, pod("x", 2)}, 0, "a1", 1},
		"a pod that has succeeded leaves no vacancy":    {pods{running, pod("b", 2, bound("a2", 1), succeeded)}, 0, "a1", 0},
		"a member on a node that has gone is missing":   {pods{running, pod("b", 2, bound("gone", 1))}, 0, "a1", 1},
		"a gang that no longer runs keeps no vacancies": {pods{pod("a", 2, bound("a1", 0), deleted)}, 0, "a1", 0},
	} {
		g := &gang{roster: rosterOf(t, c.after...)}
		g.vacancies.follow(rosterOf(t, running, pod("b", 2, bound("a2", 1))), now, time.Minute)
		g.vacancies.follow(g.roster, now, time.Minute)
		g.vacancies.follow(g.roster, now.Add(c.later), time.Minute)
		g.findings = find(g.roster)
		b := g.book(cluster(), new(rules.Neighbours), "gangs")
		require.NotNil(t, b, name)
		var on []string
		for _, p := range b.placements {
			on = append(on, p.Candidate)
		}
		assert.Equal(t, "["+c.on+"]", fmt.Sprint(on), name)
		assert.Equal(t, c.missing, b.missing, name)
	}
}

func TestWhatAWaitingGangIsTold(t *testing.T) {
	g, nodes := &gang{roster: rosterOf(t, pod("a", 1)), request: requestOf(t, pod("a", 1))}, cluster()
	nodes["a1"].Spec.Unschedulable = true
	for reason, want := range map[string]string{
		"0 of 4 candidates fit: 3 insufficient cpu, 1 cordoned": "0 of 4 candidates fit: 3 insufficient cpu, 1 cordoned",
		"there is no room for 2 members":                        "there is no room for 2 members (nodes ruled out: 1 cordoned)",
		"which lets only estimates of up to 59m54s go ahead":    "which lets only gangs with a short enough estimate go ahead (nodes ruled out: 1 cordoned)",
	} {
		status := queue.Status{Request: berth.Request{Queue: "q"}, State: queue.StateWaiting, Position: 2, Reason: reason}
		assert.Equal(t, "the group g is at position 2 in the queue q: "+want, whyWaiting(g, status, nodes))
	}
}
