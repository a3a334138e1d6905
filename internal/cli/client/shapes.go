package client

import (
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
)

// This file has the answers of the API for which the library has no type. They leave out the fields that no command shows.

// A Reservation is the room that a request holds.
type Reservation struct {
	berth.Request
	Placements []berth.Placement `json:"placements"`
	Expires    time.Time         `json:"expires"`
}

// A Reload is the outcome of one.
type Reload struct {
	Time  time.Time `json:"time"`
	OK    bool      `json:"ok"`
	Error string    `json:"error"`
	berth.Reloaded
}

// A Rollback is the answer to one.
type Rollback struct {
	berth.Rollback
	// Replicas says how the others have followed the leader. Each has one of To and Error.
	Replicas []struct{ URL, To, Error string } `json:"replicas"`
}

// Plugins are the loaded plugins, and what last happened to them.
type Plugins struct {
	List[berth.PluginInfo] `json:"-"`
	// Version names the policy that is live.
	Version string `json:"version"`
	// These two may be nil.
	LastReload *Reload         `json:"last_reload"`
	Rollback   *berth.Rollback `json:"rollback"`
}

// Shadows are the profiles that are being tried on live requests.
type Shadows struct {
	List[engine.ShadowReport] `json:"-"`
	Canaries                  []Canary `json:"canaries"`
}

// A Canary is a profile that decides a share of another's requests.
type Canary struct {
	Profile string  `json:"profile"`
	Canary  string  `json:"canary"`
	Percent float64 `json:"percent"`
}

// A Cluster says who leads. Leader is empty if nobody is known to. A daemon that runs alone has no Replicas.
type Cluster struct {
	Leader   string          `json:"leader"`
	Self     string          `json:"self"`
	Replicas []Item[Replica] `json:"replicas"`
}

// A Replica is one daemon of a [Cluster], with the digests of what it runs.
type Replica struct {
	URL           string `json:"url"`
	Configuration string `json:"configuration"`
	Plugins       string `json:"plugins"`
}

// An Explanation is a dry run of a request on the present state.
type Explanation struct {
	Profile    string        `json:"profile"`
	Status     engine.Status `json:"status"`
	Reason     string        `json:"reason"`
	Warnings   []string      `json:"warnings"`
	Role       string        `json:"role"`
	Considered int           `json:"considered"`
	Rejected   []Rejection   `json:"rejected"`
}

// A Rejection counts the candidates that one filter or rule has rejected. Its reason is one example.
type Rejection struct {
	By     string `json:"by"`
	Count  int    `json:"count"`
	Reason string `json:"reason"`
}
