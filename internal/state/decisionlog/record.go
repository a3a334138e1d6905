// Package decisionlog records what a daemon is asked, and reads that back as a
// trace. docs/simulation.md gives the format.
package decisionlog

import (
	"time"

	"github.com/berth-scheduler/berth"
)

const version = 1

type kind string

// The records between a start and a ready are the whole state. Each file begins
// with those, and they follow each restart and each gap.
const (
	kindStart     kind = "start"
	kindCandidate kind = "candidate"
	kindHeld      kind = "held"
	kindReady     kind = "ready"

	kindMetrics kind = "metrics"
	kindRemove  kind = "remove"
	kindPlaced  kind = "placed"
	kindRefused kind = "refused"
	kindRelease kind = "release"
	kindGap     kind = "gap"
)

// A record is one line.
type record struct {
	Event   kind      `json:"event"`
	Time    time.Time `json:"time"`
	Version int       `json:"version,omitempty"`

	ID         string              `json:"id,omitempty"`
	Candidate  *berth.Candidate    `json:"candidate,omitempty"`
	Metrics    map[string]*float64 `json:"metrics,omitempty"`
	Whole      bool                `json:"whole,omitempty"`
	Request    *berth.Request      `json:"request,omitempty"`
	Placements []berth.Placement   `json:"placements,omitempty"`
	Reason     string              `json:"reason,omitempty"`
	Lost       int                 `json:"lost,omitempty"`
}
