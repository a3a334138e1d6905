package gang

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/mirror"
	"github.com/berth-scheduler/berth/internal/kube/objects"
	"github.com/berth-scheduler/berth/internal/kube/rules"
)

var (
	inOneRack   = annotated("topology", `{"mode": "required", "level": "rack"}`)
	nearOneRack = annotated("topology", `{"mode": "preferred", "level": "rack"}`)
	inPairs     = annotated("topology", `{"mode": "required", "level": "block", "slice_level": "rack", "slice_size": 2}`)

	withLauncher = planned(func(p *objects.Plan) {
		p.Roles = []objects.Role{{Name: "worker", Count: 2}, {Name: "launcher", Count: 1}}
	})
)

// describe gives a line for each order, with its pods' slots, and then one for each notice.
func describe(f findings) (lines []string) {
	for _, o := range f.orders {
		line := "place"
		for i, m := range o.members {
			line += fmt.Sprintf(" %s=%d", m.Name, o.slots[i])
		}
		lines = append(lines, line)
	}
	for _, n := range f.notices {
		lines = append(lines, fmt.Sprintf("%s %v: %s", n.reason, namesOf(n.pods), n.message))
	}
	return lines
}

func TestWhichOrdersAGroupGives(t *testing.T) {
	const full = "the group g: it has reached its size of 2; this pod waits for a member to end"
	device, fresh := spec(t, `resourceClaims: [{name: gpu}]`), aged(time.Second)
	for name, c := range map[string]struct {
		group pods
		want  []string
	}{
		"a complete group is one order, at once": {pods{pod("a", 2, fresh), pod("b", 2, fresh)}, []string{"place a=0 b=1"}},
		"slots follow the numbers in names":      {pods{pod("w-10", 2), pod("w-2", 2)}, []string{"place w-2=0 w-10=1"}},
		"slots follow the Job, and then the index": {
			pods{pod("a", 3, inJob("k", 0)), pod("b", 3, inJob("j", 1)), pod("c", 3, inJob("j", 0))}, []string{"place c=0 b=1 a=2"},
		},
		"an incomplete group is told so":              {pods{pod("a", 2)}, []string{"GroupIncomplete [a]: the group g has 1 of its 2 pods"}},
		"nothing is said while pods are being made":   {pods{pod("a", 3), pod("b", 3, fresh)}, nil},
		"failed and deleted pods don't count":         {pods{pod("a", 2), pod("b", 2, failed), pod("c", 2, deleted)}, []string{"GroupIncomplete [a]: the group g has 1 of its 2 pods"}},
		"a pod with another gate holds up the group":  {pods{pod("a", 2, fresh), pod("b", 2, spec(t, `schedulingGates: [{name: berth.io/gang}, {name: other}]`))}, nil},
		"pods beyond the size are refused":            {pods{pod("a", 2), pod("b", 2), pod("c", 2)}, []string{"place a=0 b=1", "GroupRefused [c]: " + full}},
		"a group that is seated gives no more orders": {pods{pod("a", 2, seated("a1", 0)), pod("b", 2, seated("a2", 1))}, nil},
		"unlike pods are refused together": {
			pods{pod("a", 2), pod("b", 3)}, []string{"GroupRefused [a b]: the group g: the pods a and b differ in their group size, which must be the same in a whole group"},
		},

		"the rest of a Job is placed together": {
			pods{pod("a", 3, inJob("j", 0)), pod("b", 3, inJob("j", 1), bound("a1", 1), succeeded), pod("c", 3, inJob("j", 2))}, []string{"place a=0 c=2"},
		},
		"the rest of a Job waits while its pods are being made": {
			pods{pod("a", 2, inJob("j", 0), fresh), pod("b", 2, inJob("j", 1), bound("a1", 1), succeeded)}, nil,
		},
		"the succeeded pods of another Job don't count": {
			pods{pod("a", 2, inJob("j", 0)), pod("b", 2, inJob("old", 1), bound("a1", 1), succeeded)}, []string{"GroupIncomplete [a]: the group g has 1 of its 2 pods"},
		},

		"each replacement is an order, in the lowest vacant slot": {pods{pod("a", 3, bound("a1", 1)), pod("x", 3), pod("y", 3)}, []string{"place x=0", "place y=2"}},
		"a replacement takes the slot that its index had": {
			pods{pod("a", 4, inJob("k", 0), bound("a1", 2)), pod("x", 4, inJob("k", 1))}, []string{"place x=3"},
		},
		"a lost member's slot is filled before that of one that has succeeded": {
			pods{pod("a", 3, ownedBy("j"), bound("a1", 0), succeeded), pod("b", 3, ownedBy("j"), bound("a1", 1)), pod("x", 3, ownedBy("j"))}, []string{"place x=2"},
		},
		"a replacement needs a vacant slot": {pods{pod("a", 2, bound("a1", 0)), pod("b", 2, bound("a2", 1)), pod("x", 2)}, []string{"GroupRefused [x]: " + full}},
		"a replacement must give the running group's size": {
			pods{pod("a", 2, bound("a1", 0)), pod("x", 3)}, []string{"GroupRefused [x]: the group g: it runs with 2 pods, and this one gives the size 3"},
		},
		"a faulty replacement is refused alone": {
			pods{pod("a", 3, bound("a1", 0)), pod("x", 3, device), pod("y", 3)},
			[]string{"place y=1", "GroupRefused [x]: the group g: the pod x has a device claim, which Berth doesn't model for gangs"},
		},
		"the largest role has the first slots": {
			pods{pod("a", 3, as("launcher")), pod("b", 3, as("worker")), pod("c", 3, as("worker"))}, []string{"place b=0 c=1 a=2"},
		},
		"a replacement takes a slot of its own role": {
			pods{pod("b", 3, as("worker"), bound("a1", 1), withLauncher), pod("x", 3, as("launcher")), pod("y", 3, as("launcher"))},
			[]string{"place x=2", "GroupRefused [y]: the group g: it has reached its size of 3; this pod waits for a member to end"},
		},
		"a gang that is being preempted gets no replacement": {
			pods{pod("a", 2, bound("a1", 0), planned(func(p *objects.Plan) { p.PreemptedBy = "ns/urgent" })), pod("x", 2)}, nil,
		},
		"a lost slice is one order": {
			pods{pod("a", 4, bound("a1", 0)), pod("b", 4, bound("a2", 1)), pod("x", 4, inPairs), pod("y", 4, inPairs)}, []string{"place x=2 y=3"},
		},
		"a lost slice waits for all of its pods": {
			pods{pod("a", 4, bound("a1", 0)), pod("b", 4, bound("a2", 1)), pod("x", 4, inPairs)}, []string{"GroupIncomplete [x]: a slice of the group g has 1 of its 2 pods"},
		},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, describe(find(rosterOf(t, c.group...)))) })
	}
}

func TestAnUnreadablePodIsToldAndLeftOut(t *testing.T) {
	r := splitGroup(groupOf("g", pods{pod("a", 2), pod("b", 2, annotated("group-size", "two"))}), "gangs")[0]
	unreadable := r.unreadable
	assert.Equal(t, []string{"a"}, namesOf(r.waiting))
	require.Len(t, unreadable, 1)
	assert.Equal(t, events.BadAnnotation, unreadable[0].reason)
	assert.Equal(t, []string{"b"}, namesOf(unreadable[0].pods))
}

func TestWhereAnOrderMayGo(t *testing.T) {
	const anywhere = "a1 a2 b1 c1"
	peer := pod("a", 4, bound("a1", 0))
	for name, c := range map[string]struct {
		group    pods
		domains  []string // the nodes of each, in the sequence that they are tried in
		topology string   // what the picker is asked for
	}{
		"a new group leaves its topology to the picker":  {pods{pod("x", 1, inOneRack)}, []string{anywhere}, `{"mode":"required","level":"rack"}`},
		"a replacement without a topology goes anywhere": {pods{peer, pod("x", 4)}, []string{anywhere}, ""},
		"a required level is the only choice":            {pods{peer, pod("x", 4, inOneRack)}, []string{"a1 a2"}, ""},
		"a preferred level widens step by step":          {pods{peer, pod("x", 4, nearOneRack)}, []string{"a1 a2", "a1 a2 b1", anywhere}, ""},
		"any peer's domain will do": {
			pods{peer, pod("b", 4, bound("c1", 1)), pod("x", 4, nearOneRack)}, []string{"a1 a2 c1", anywhere, anywhere}, "",
		},
		"a replacement rejoins its own slice": {
			pods{peer, pod("b", 4, bound("a2", 1)), pod("c", 4, bound("b1", 2)), pod("x", 4, inPairs)}, []string{"b1"}, "",
		},
		"a lost slice stays whole, within the group's domain": {
			pods{peer, pod("b", 4, bound("a2", 1)), pod("x", 4, inPairs), pod("y", 4, inPairs)}, []string{"a1 a2 b1"}, `{"mode":"required","level":"rack"}`,
		},
		"the rest of a Job isn't sliced unless it makes whole slices": {
			pods{pod("a", 2, inJob("j", 0), bound("a1", 0), succeeded), pod("x", 2, inJob("j", 1), inPairs)}, []string{anywhere}, `{"mode":"required","level":"block"}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			orders := find(rosterOf(t, c.group...)).orders
			require.Len(t, orders, 1)
			var domains []string
			for _, within := range orders[0].domains {
				whyRefused := rules.Nodes{Within: within.rule(cluster())}.Check()
				names := slices.DeleteFunc(slices.Sorted(maps.Keys(cluster())), func(name string) bool { return whyRefused(cluster()[name]) != "" })
				domains = append(domains, strings.Join(names, " "))
			}
			assert.Equal(t, c.domains, domains)
			assert.Equal(t, c.topology, string(requestOf(t, c.group...).Spec[objects.TopologyKey]))
		})
	}
}

func TestWhichPodsCanBeOneRequest(t *testing.T) {
	for name, c := range map[string]struct {
		second option
		want   string // a part of the refusal
	}{
		"requests must match":                  {spec(t, `containers: [{resources: {requests: {cpu: "1"}}}]`), "differ in their resource requests"},
		"profiles must match":                  {annotated("profile", "other"), "differ in their profile"},
		"topologies must match":                {inOneRack, "differ in their topology"},
		"priorities must match":                {spec(t, `priority: 1`), "differ in their priority"},
		"tolerations must match":               {spec(t, `tolerations: [{operator: Exists}]`), "differ in their node affinity or tolerations"},
		"selectors must match":                 {spec(t, `nodeSelector: {rack: a}`), "differ in their selector"},
		"images may differ":                    {spec(t, `containers: [{image: other}]`), ""},
		"another role may differ":              {func(p *mirror.GroupPod) { as("other")(p); spec(t, `nodeSelector: {rack: a}`)(p) }, ""},
		"no required pod affinity":             {spec(t, `affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{}]}}`), "a required pod affinity"},
		"a soft spread constraint is fine":     {spec(t, `topologySpreadConstraints: [{whenUnsatisfiable: ScheduleAnyway}]`), ""},
		"no device claim":                      {spec(t, `resourceClaims: [{name: gpu}]`), "a device claim"},
		"no ephemeral volume":                  {spec(t, `volumes: [{ephemeral: {}}]`), "an ephemeral volume claim"},
		"a claim that is refused is named":     {spec(t, `volumes: [{persistentVolumeClaim: {claimName: disk}}]`), "the pod b has the volume claim disk: disk is not bound"},
		"a claim that any node mounts is fine": {spec(t, `volumes: [{persistentVolumeClaim: {claimName: shared}}]`), ""},
	} {
		t.Run(name, func(t *testing.T) {
			lines := describe(find(rosterOf(t, pod("a", 2), pod("b", 2, c.second))))
			require.Len(t, lines, 1)
			if c.want == "" {
				assert.Equal(t, "place a=0 b=1", lines[0])
			} else {
				assert.Regexp(t, `^GroupRefused \[a b\]: .*`+c.want, lines[0])
			}
		})
	}
}
