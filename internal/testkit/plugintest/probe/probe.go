// Package probe is a plugin for tests that has every hook and reads every column.
// It tells what it saw in the choice of an allocation, or in a bad request's message.
package probe

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/sdk"
)

// Plugin returns the plugin. The request's label "mark" says what it does.
func Plugin() sdk.Plugin {
	return sdk.Define(sdk.Manifest{Name: "probe", Class: sdk.Stateful, Range: &sdk.Range{0, 100}}, func() *probe { return new(probe) })
}

type probe struct {
	Greeting string `json:"greeting"`
	heard    []string
	hoard    [][]byte
}

func (p *probe) Configure(c sdk.Config) error { return c.Decode(p) }

func (p *probe) Filter(b *sdk.Batch, v *sdk.Verdicts) error {
	switch mark, _ := b.Request().Label("mark"); mark {
	case "columns":
		return sdk.BadRequest("%s", columns(b))
	case "request":
		return sdk.BadRequest("%s", request(b))
	case "heard":
		return sdk.BadRequest("%s %s", p.Greeting, strings.Join(p.heard, "; "))
	case "":
	default:
		return p.misbehave(mark)
	}
	zones := b.Label("zone")
	for i, code := range zones.Codes() {
		if code == sdk.Missing {
			v.Reject(i, "no zone")
		} else if code == zones.Code("b") {
			v.LimitRoom(i, 1)
		}
	}
	return nil
}

func (p *probe) misbehave(how string) error {
	switch how {
	case "panic":
		explode(nil)
	case "exit":
		os.Exit(3)
	case "hoard":
		for {
			p.hoard = append(p.hoard, make([]byte, 1<<20))
		}
	case "sleep":
		time.Sleep(time.Hour)
	case "talk":
		fmt.Println("to standard output")
		sdk.Logf(sdk.LogWarn, "to the \x1b[31mlog")
		return nil
	case "snoop":
		_, err := os.ReadFile("/etc/passwd")
		return sdk.BadRequest("read failed: %v; environment: %q", err != nil, os.Environ())
	}
	return errors.New("an error of its own")
}

//go:noinline
func explode(none []int) { none[0]++ }

func columns(b *sdk.Batch) string {
	zones, tags := b.Label("zone"), b.Set("tags")
	var texts []string
	for i := range b.Len() {
		text := b.IDs().Text(b.IDs().Codes()[i]) + "@" + zones.Text(zones.Codes()[i])
		for _, code := range tags.Of(i) {
			text += "+" + tags.Text(code)
		}
		texts = append(texts, text)
	}
	return fmt.Sprintln(texts, "order", b.IDs().Order(), zones.Order(), "unknown", tags.Code("none") == sdk.Unknown,
		"gpu", b.Capacity("gpu"), b.Taken("gpu"), b.ExactCapacity("gpu"), b.ExactTaken("gpu"), "load", b.Metric("load"),
		"serial", b.Serials(), "room", b.Room(), "members", b.Members(sdk.MemberQuery{}), b.Members(sdk.MemberQuery{Over: "zone", Label: "app", Value: "web"}))
}

func request(b *sdk.Batch) string {
	r := b.Request()
	_, labeled := r.Label("none")
	return fmt.Sprintln(r.ID(), r.Count(), r.Demands(), r.Demand("gpu"), r.Demand("none"), labeled, string(r.Spec("key")), r.Spec("none") == nil,
		b.Resources("g"), b.Now().Unix(), b.Rand().IntN(1000))
}

func (p *probe) Score(b *sdk.Batch, scores []float64) error {
	copy(scores, b.Capacity("gpu"))
	return nil
}

func (p *probe) Normalize(_ *sdk.Batch, scores []float64) error {
	for i := range scores {
		scores[i] *= 10
	}
	return nil
}

// Pick fills the last candidate, and falls back on the first.
func (p *probe) Pick(b *sdk.Batch, picks *sdk.Picks) error {
	last := b.Len() - 1
	if b.Totals()[last] == 0 {
		return sdk.Refuse("the last has no score")
	}
	picks.Place(last, min(int(b.Room()[last]), b.Request().Count()))
	picks.FallBack(0)
	return nil
}

func (p *probe) Allocate(b *sdk.Batch) ([]sdk.Allocation, error) {
	choice := fmt.Sprint("after ", b.Taken("gpu")[0])
	return []sdk.Allocation{{Claim: "extra", Choice: choice, Demand: []sdk.Demand{{Resource: "gpu", Amount: sdk.Milli(250)}}}}, nil
}

func (p *probe) Placed(b *sdk.Batch) error {
	p.heard = append(p.heard, fmt.Sprint("placed ", b.Request().ID(), b.Serials(), b.Affected()))
	return nil
}

func (p *probe) Released(b *sdk.Batch, cause sdk.Cause) error {
	p.heard = append(p.heard, fmt.Sprint("released ", b.Request().ID(), b.Serials(), b.Affected(), cause))
	return nil
}
