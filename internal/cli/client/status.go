package client

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/queue"
)

// A Status is an overview of a daemon. A part that could not be read is nil, and Unavailable says why.
type Status struct {
	Server string `json:"server"`
	Ready  bool   `json:"ready"`
	// Problems has a sentence for each thing that needs attention.
	Problems []string `json:"problems"`

	Resources *List[engine.ResourceUse] `json:"resources,omitempty"`
	Queues    *List[queue.Summary]      `json:"queues,omitempty"`
	Plugins   *Plugins                  `json:"plugins,omitempty"`
	Shadows   *Shadows                  `json:"shadows,omitempty"`
	Cluster   *Item[Cluster]            `json:"cluster,omitempty"`
	// Readiness has an entry for each replica, by URL.
	Readiness map[string]Readiness `json:"readiness,omitempty"`

	Unavailable map[string]string `json:"unavailable,omitempty"`
	// Failed names the unavailable parts that this daemon should have. It leaves out those that its version or its mode lacks.
	Failed []string `json:"-"`
}

// Status reads all parts at once. It returns an error only if the daemon doesn't answer, or lets the caller read nothing.
func (c *Client) Status(ctx context.Context) (Status, error) {
	own, err := c.readiness(ctx)
	if err != nil {
		return Status{}, err
	}
	s := Status{Server: c.server, Ready: own.Ready, Problems: []string{}, Unavailable: map[string]string{}}
	parts := map[string]func() error{
		"resources": func() error { return readPart(ctx, &s.Resources, c.Resources) },
		"queues":    func() error { return readPart(ctx, &s.Queues, c.Queues) },
		"plugins":   func() error { return readPart(ctx, &s.Plugins, c.Plugins) },
		"shadows":   func() error { return readPart(ctx, &s.Shadows, c.Shadows) },
		"cluster":   func() error { return readPart(ctx, &s.Cluster, c.Cluster) },
	}
	names := slices.Sorted(maps.Keys(parts))
	errs := make([]error, len(names))
	var reading sync.WaitGroup
	for i, name := range names {
		reading.Go(func() { errs[i] = parts[name]() })
	}
	reading.Wait()
	if !slices.Contains(errs, nil) {
		return Status{}, errs[0]
	}
	if s.Cluster != nil {
		s.Readiness = c.AskReplicas(ctx, s.Cluster.Value)
	}
	if !own.Ready {
		s.addProblem("the daemon is not ready: %s", own.Reason)
	}
	for i, name := range names {
		s.noteUnavailable(name, errs[i])
	}
	s.findPluginProblems()
	s.findReplicaProblems()
	return s, nil
}

func readPart[T any](ctx context.Context, part **T, read func(context.Context) (T, error)) error {
	value, err := read(ctx)
	if err == nil {
		*part = &value
	}
	return err
}

func (s *Status) noteUnavailable(part string, err error) {
	switch e := asCallError(err); {
	case err == nil:
	case e.lacksRoute():
		s.Unavailable[part] = "this version of the daemon doesn't offer that"
	case e.isUnderKubernetes():
		s.Unavailable[part] = e.detail
	case e.status == http.StatusServiceUnavailable:
		s.Unavailable[part], s.Failed = e.detail, append(s.Failed, part)
	default:
		s.Unavailable[part], s.Failed = err.Error(), append(s.Failed, part)
	}
}

func (s *Status) addProblem(format string, args ...any) {
	s.Problems = append(s.Problems, fmt.Sprintf(format, args...))
}

func (s *Status) findPluginProblems() {
	if s.Plugins == nil {
		return
	}
	if r := s.Plugins.Rollback; r != nil {
		s.addProblem("a rollback is in force, so the files on disk are not live: %s", r.Cause)
	}
	if r := s.Plugins.LastReload; r != nil && !r.OK {
		s.addProblem("the last reload was refused, so the files on disk are not live: %s", strings.ReplaceAll(r.Error, "\n", "; "))
	} else if r != nil && len(r.NeedsRestart) > 0 {
		s.addProblem("a restart is needed for the changes to %s", strings.Join(r.NeedsRestart, ", "))
	}
	for _, p := range s.Plugins.Values() {
		if p.Health.Failing {
			s.addProblem("the plugin %s/%s is failing: %s", p.Profile, p.Name, p.Health.LastFault)
		}
		if p.Stale {
			s.addProblem("the plugin %s/%s may be out of date, because its registry could not be reached; run berth reload once that is back", p.Profile, p.Name)
		}
	}
}

func (s *Status) findReplicaProblems() {
	if s.Cluster == nil {
		return
	}
	cluster := s.Cluster.Value
	if cluster.Leader == "" {
		s.addProblem("no replica leads")
	}
	for _, item := range cluster.Replicas {
		r := item.Value
		switch answer := s.Readiness[r.URL]; {
		case r.URL == cluster.Self: // it has answered for itself
		case !answer.Answered:
			s.addProblem("the replica %s cannot be reached from here", r.URL)
		case !answer.Ready:
			s.addProblem("the replica %s is not ready: %s", r.URL, answer.Reason)
		}
		if in := cluster.Differences(r); len(in) > 0 {
			s.addProblem("the replica %s differs in its %s, so a failover may change the decisions", r.URL, strings.Join(in, " and "))
		}
	}
}
