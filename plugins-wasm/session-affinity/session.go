// Package sessionaffinity is a scorer that sends the requests of one session,
// by their label session, to one candidate.
//
//	score = 1 for the candidate with the highest hash of session and id;  0 for the others
//
// This is rendezvous hashing: it keeps no state, every replica agrees, and when
// a candidate comes or goes only its own sessions move. Without a session it abstains.
package sessionaffinity

import (
	"github.com/berth-scheduler/berth/plugins-wasm/internal/hash"
	"github.com/berth-scheduler/berth/sdk"
)

// Plugin returns the plugin.
func Plugin() sdk.Plugin {
	return sdk.Define(sdk.Manifest{
		Name:        "session-affinity",
		Version:     "1.0.0",
		Description: "Keeps a session's requests on one candidate",
		SpecKeys:    []string{},
	}, func() *scorer { return new(scorer) })
}

type scorer struct{}

func (*scorer) Score(b *sdk.Batch, scores []float64) error {
	session, _ := b.Request().Label("session")
	if session == "" {
		return sdk.ErrAbstain
	}
	ids, key := b.IDs(), hash.Text(session)
	winner, highest := 0, uint64(0)
	for i, code := range ids.Codes() {
		if h := hash.Mix(key ^ hash.Text(ids.Text(code))); h > highest {
			winner, highest = i, h
		}
	}
	scores[winner] = 1
	return nil
}
