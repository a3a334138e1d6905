package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestClientSaysWhy(t *testing.T) {
	const full, zoneB = "full --count 2 --demand gpu=8", ` --spec {"selector":{"zone":"b"}}`
	for name, c := range map[string]struct {
		cordon string
		// submissions are the flags of each. The request "it" is the one that is asked about.
		submissions, want []string
	}{
		"it runs": {"", []string{"it" + zoneB}, []string{"it is placed", "in the queue default, on n2"}},
		"capacity": {"", []string{full + " --estimate 2h", "it --demand gpu=8,memory=64Gi"},
			[]string{"2 insufficient gpu", "expected to start in ", "\ngpu 8 0 16 too little is free\nmemory 64Gi 512Gi 512Gi -\n", "Nobody is ahead"}},
		"the free room is in pieces": {"", []string{"a --count 2 --demand gpu=5", "it --demand gpu=4"}, []string{"gpu 4 6 16 enough is free in all, but no one candidate"}},
		"a limit": {"", []string{"a --queue small --demand gpu=2", "it --queue small --demand gpu=1"},
			[]string{"the queue small would pass its limit", "the limit of the queue small, which uses 2 of 2"}},
		"a filter": {"", []string{"a --demand gpu=8" + zoneB, "it --demand gpu=8" + zoneB}, []string{"\n1 label-selector zone is not b\n", "\n1 capacity insufficient gpu\n"}},
		"a promise": {"", []string{"a --demand gpu=8 --estimate 1h", "wide --count 2 --demand gpu=8 --priority 1", "it --demand gpu=1 --estimate 9h"},
			[]string{"promised to a request before it, such as wide", "behind 1 request in the queue default", "gpu=16 priority"}},
		"a cordon": {"n2", []string{"a --demand gpu=8", "it --demand gpu=8"}, []string{"8 more is idle on cordoned or lost candidates", "\n1 cordon cordoned\n"}},
		"it can never fit": {"", []string{"it --demand gpu=9"},
			[]string{"even in an empty fleet", "no candidate that takes work has room for a member", "It will not start until"}},
		"no candidate has the resource": {"", []string{"it --demand tpu=1"}, []string{"tpu 1 0 0 no candidate has any"}},
		"it is preempted": {"", []string{"it --queue vision --count 2 --demand gpu=8", "urgent --queue vision --priority 1 --demand gpu=8"},
			[]string{"it is preempted: it must yield its room to urgent", "at the latest in "}},
	} {
		t.Run(name, func(t *testing.T) {
			d := serveTwoNodes(t)
			if c.cordon != "" {
				d.says("cordon", c.cordon)
			}
			for _, flags := range c.submissions {
				d.submits(flags)
			}
			containsEach(t, d.says("why", "it"), c.want...)
		})
	}
}

func TestClientSaysWhyAGangIsDegraded(t *testing.T) {
	d := serveTwoNodes(t)
	d.submits("gang --count 2 --demand gpu=8")
	d.ok("DELETE /v1/candidates/n2", "")
	d.eventually(func() bool { return strings.Contains(d.try("GET /v1/requests/gang", "").body, "insufficient gpu") })
	containsEach(t, d.says("why", "gang"), "gang is degraded: it has lost 1 of its 2 members", "Why it has no replacements: ", "it loses its room in ")
}

func TestClientCountsThoseAheadThatItDoesNotList(t *testing.T) {
	d := serveTwoNodes(t)
	for i := range 16 {
		d.try("POST /v1/requests", fmt.Sprintf(`{"id": "job-%d", "demand": {"gpu": 8}}`, i))
	}
	containsEach(t, d.says("why", "job-15"), "behind 13 requests", "\n1 job-2 0 ", "\n10 job-11 0 ", "\nand 3 more\n")
}

// The client works out the order of queues by itself, so each case also checks whom the daemon then places.
func TestClientKnowsWhichQueueGoesFirst(t *testing.T) {
	for name, c := range map[string]struct {
		// running has one node, and ours and theirs wait for the other.
		running, ours, theirs string
		goesFirst             bool
		because               string
	}{
		"quota":                {"--queue default", "--queue speech --priority 9", "--queue vision", true, "theirs stays within a quota, and ours would borrow"},
		"a quota that is full": {"--queue vision", "--queue speech", "--queue vision", false, "ours is older"},
		"the parent's share":   {"--queue default", "--queue default", "--queue speech", true, "research has a lower share than default: 0 against 0.5"},
		"priority":             {"--queue vision", "--queue default", "--queue speech --priority 1", true, "theirs has the higher priority"},
		"age":                  {"--queue vision", "--queue default", "--queue speech", false, "ours is older"},
	} {
		t.Run(name, func(t *testing.T) {
			d := serveTwoNodes(t)
			d.submits("running --demand gpu=8 " + c.running)
			d.submits("ending --demand memory=256Gi,gpu=1 --queue small")
			d.submits("ours --demand gpu=8 " + c.ours)
			d.submits("theirs --demand gpu=8 " + c.theirs)
			goes, winner := "later", "ours"
			if c.goesFirst {
				goes, winner = "first", "theirs"
			}
			containsEach(t, d.says("why", "ours"), " theirs gpu=8 "+goes+" ", c.because)
			d.says("cancel", "ending")
			assert.Contains(t, d.ok("GET /v1/requests/"+winner+"?wait=1m", ""), `"state":"placed"`)
		})
	}
}
