package gang

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/berth-scheduler/berth/internal/kube/mirror"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

func TestWhichPodsOfAGroupAreOneGang(t *testing.T) {
	inSet := func(attempt string) option {
		return func(p *mirror.GroupPod) {
			p.Labels["jobset.sigs.k8s.io/jobset-name"], p.Labels["jobset.sigs.k8s.io/restart-attempt"] = "g", attempt
		}
	}
	inReplica := func(index string) option {
		return func(p *mirror.GroupPod) {
			p.Labels["leaderworkerset.sigs.k8s.io/name"], p.Labels["leaderworkerset.sigs.k8s.io/group-index"] = "serve", index
		}
	}
	inRevision := func(hash string) option {
		return func(p *mirror.GroupPod) {
			ownedBy("web-" + hash)(p)
			p.OwnerReferences[0].Kind, p.Labels["pod-template-hash"] = "ReplicaSet", hash
		}
	}
	withOther := planned(func(p *objects.Plan) { p.Families = []string{"j", "k"} })
	for name, c := range map[string]struct {
		group pods
		want  []string
	}{
		"a second Job doesn't replace a member of the first": {
			pods{pod("a", 2, inJob("g", 0), bound("a1", 0)), pod("b", 2, inJob("g", 1), bound("a1", 1), succeeded), pod("x", 2, inJob("k", 0)), pod("y", 2, inJob("k", 1))},
			[]string{"ns/g [a b] []", "ns/g/k [x y] [place x=0 y=1]"},
		},
		"nor does a part of one": {
			pods{pod("a", 2, inJob("g", 0), bound("a1", 0)), pod("x", 2, inJob("k", 0), aged(0))}, []string{"ns/g [a] []", "ns/g/k [x] []"},
		},
		"a gang of the first format keeps its id, and a Job with the group's name gets another": {
			pods{pod("a", 1, inJob("old", 0), bound("a1", 0)), pod("x", 1, inJob("g", 0))}, []string{"ns/g [a] []", "ns/g/g-cd0aa985 [x] [place x=0]"},
		},
		"two whole Jobs are two gangs": {
			pods{pod("a", 1, inJob("j", 0)), pod("b", 1, inJob("k", 0))}, []string{"ns/g/j [a] [place a=0]", "ns/g/k [b] [place b=0]"},
		},
		"two Jobs that are being made are not mixed": {
			pods{pod("a", 2, inJob("j", 0), aged(time.Second)), pod("b", 2, inJob("k", 0), aged(0))}, []string{"ns/g/j [a b] []"},
		},
		"a Job is never split to fill another": {
			pods{pod("a", 3, inJob("j", 0), aged(0)), pod("b", 3, inJob("j", 1)), pod("x", 3, inJob("k", 0), aged(0)), pod("y", 3, inJob("k", 1))},
			[]string{"ns/g/j [a b] []", "ns/g/k [x y] []"},
		},
		"a launcher's Job and its workers' are one, at once": {
			pods{pod("a", 2, inJob("j", 0), as("launcher"), aged(0)), pod("b", 2, inJob("k", 0), as("worker"), aged(0))}, []string{"ns/g/j [a b] [place a=0 b=1]"},
		},
		"a Job of the gang replaces its only pod": {
			pods{pod("b", 2, inJob("k", 0), bound("a1", 1), withOther), pod("x", 2, inJob("j", 0))}, []string{"ns/g [x b] [place x=0]"},
		},
		"a JobSet's Jobs are one family": {
			pods{pod("a", 2, inJob("j", 0), inSet("0"), bound("a1", 0)), pod("x", 2, inJob("k", 0), inSet("0"))}, []string{"ns/g [a x] [place x=1]"},
		},
		"each replica of a LeaderWorkerSet is a gang": {
			pods{pod("a", 2, inJob("s", 0), inReplica("0")), pod("b", 2, inJob("s", 1), inReplica("1")), pod("x", 2, inJob("s0", 1), inReplica("0")), pod("y", 2, inJob("s1", 1), inReplica("1"))},
			[]string{"ns/g/serve-0 [a x] [place a=0 x=1]", "ns/g/serve-1 [b y] [place b=0 y=1]"},
		},
		"a Deployment's new pods replace its old ones": {
			pods{pod("a", 2, inRevision("old"), bound("a1", 0)), pod("x", 2, inRevision("new"))}, []string{"ns/g [x a] [place x=1]"},
		},
		"a gang that has ended is none": {pods{pod("a", 1, bound("a1", 0), succeeded)}, nil},
	} {
		var got []string
		for _, r := range splitGroup(groupOf("g", c.group), "gangs") {
			got = append(got, fmt.Sprint(r.id, " ", namesOf(r.Pods), " ", describe(find(r))))
		}
		assert.Equal(t, c.want, got, name)
	}
}
