package api

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/berth-scheduler/berth"
)

// Replicas is this daemon's view of the replicas that it is one of.
type Replicas interface {
	// Serve has the leader answer a call. If it returns an error, it has written no answer.
	Serve(LeaderCall) error
	Cluster() Cluster
	// RollBackOthers has all other replicas go back from a version, with the token of a call.
	RollBackOthers(call *http.Request, from string) []ReplicaRollback
}

// A LeaderCall is a call that only the leader can answer. It has been let in, and its body has been read.
type LeaderCall struct {
	Writer  http.ResponseWriter
	Request *http.Request
	Body    []byte
	// Waits is set for a call that may wait for long.
	Waits bool
	// Answer answers the call in this daemon.
	Answer func(*http.Request, State) error
}

// A Cluster says who leads. Leader is empty if nobody is known to.
type Cluster struct {
	Leader   string    `json:"leader"`
	Self     string    `json:"self"`
	Replicas []Replica `json:"replicas"`
}

// A Replica is one daemon of a [Cluster], with the digests of what it runs.
type Replica struct {
	URL           string `json:"url"`
	Configuration string `json:"configuration"`
	Plugins       string `json:"plugins"`
}

func (s *server) cluster(c call) error {
	if s.Replicas != nil {
		return reply(c, s.Replicas.Cluster())
	}
	if s.Journal == nil {
		return refuse(http.StatusConflict, "Kubernetes holds the state, and every replica serves; the Lease object names the one that places gangs")
	}
	self := "http://" + c.Host
	if c.TLS != nil {
		self = "https://" + c.Host
	}
	return reply(c, Cluster{Leader: self, Self: self, Replicas: []Replica{}})
}

// serveAtLeader is [server.answer] on whichever replica leads.
func (s *server) serveAtLeader(r route, c call) error {
	// The leader has limits of its own. This one bounds the calls that wait for it here.
	if s.relayed.Enter("") != nil {
		return refuse(http.StatusTooManyRequests, "%d calls are under way on this replica, which is the limit; try again later", s.relayed.Width)
	}
	defer s.relayed.Leave("")
	return s.Replicas.Serve(LeaderCall{Writer: c.w, Request: c.Request, Body: c.body, Waits: r.kind == watch, Answer: func(request *http.Request, state State) error {
		leader := *s
		leader.State, c.Request = state, request
		if r.state == reads {
			c.confirm = state.Journal.ConfirmRead
		}
		err := leader.answer(r, c)
		// That something is missing is an answer too, and may be as stale as any other.
		if errors.Is(err, berth.ErrNotFound) || errors.Is(err, berth.ErrGone) {
			return cmp.Or(c.confirmed(), err)
		}
		return err
	}})
}

// confirmed returns an error if what the call has read might no longer be true, because another replica leads.
func (c call) confirmed() error {
	if c.confirm == nil {
		return nil
	}
	return c.confirm()
}
