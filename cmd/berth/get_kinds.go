package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/cli/client"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/queue"
)

// This file has what berth get does for each kind.

func queueName(q queue.Summary) string             { return q.Name }
func resourceName(r engine.ResourceUse) string     { return r.Name }
func pluginName(p berth.PluginInfo) string         { return p.Profile + "/" + p.Name }
func shadowedProfile(s engine.ShadowReport) string { return s.Profile }

func getCandidates(ctx context.Context, r remote, s selection) error {
	if s.id != "" {
		return showOne(ctx, r, s, r.Candidate, report.Candidates)
	}
	candidates, err := r.Candidates(ctx)
	if err != nil {
		return err
	}
	return showList(r, s, candidates.Where(s.hasCandidate), report.Candidates)
}

func getEndpoints(ctx context.Context, r remote, s selection) error {
	endpoints, err := r.Endpoints(ctx)
	if err != nil {
		return err
	}
	return showNamed(r, s, endpoints.Where(s.hasCandidate), func(e engine.CandidateState) string { return e.ID }, report.Endpoints)
}

func getRequests(ctx context.Context, r remote, s selection) error {
	if s.id != "" {
		return showOne(ctx, r, s, r.Request, report.Requests)
	}
	if err := s.checkCandidate(ctx, r); err != nil {
		return err
	}
	requests, err := r.Requests(ctx, queue.Filter{State: queue.State(s.state), Queue: s.queue, Labels: s.labels})
	if err != nil {
		return err
	}
	return showList(r, s, requests.Where(func(status queue.Status) bool {
		return s.candidate == "" || slices.ContainsFunc(status.Placements, func(p berth.Placement) bool { return p.Candidate == s.candidate })
	}), report.Requests)
}

func getReservations(ctx context.Context, r remote, s selection) error {
	if s.id != "" {
		return showOne(ctx, r, s, r.Reservation, report.Reservations)
	}
	if err := s.checkCandidate(ctx, r); err != nil {
		return err
	}
	isInQueue, err := r.QueuesUnder(ctx, s.queue)
	if err != nil {
		return err
	}
	reservations, err := r.Reservations(ctx, s.candidate)
	if err != nil {
		return err
	}
	return showList(r, s, reservations.Where(func(held client.Reservation) bool {
		return isInQueue(client.QueueOf(held.Request)) && s.hasLabels(held.Labels)
	}), report.Reservations)
}

func getQueues(ctx context.Context, r remote, s selection) error {
	queues, err := r.Queues(ctx)
	if err != nil {
		return err
	}
	return showNamed(r, s, queues, queueName, report.Queues)
}

func getResources(ctx context.Context, r remote, s selection) error {
	resources, err := r.Resources(ctx)
	if err != nil {
		return err
	}
	return showNamed(r, s, resources, resourceName, report.Resources)
}

// getPlugins takes PROFILE/NAME as an id, or NAME alone if only one profile has it.
func getPlugins(ctx context.Context, r remote, s selection) error {
	plugins, err := r.Plugins(ctx)
	if err != nil {
		return err
	}
	forPeople := func(w io.Writer) error { return report.Plugins(w, plugins) }
	if s.id == "" {
		return show(r, plugins, forPeople)
	}
	plugins = client.Plugins{List: plugins.Where(func(p berth.PluginInfo) bool { return pluginName(p) == s.id || p.Name == s.id })}
	if len(plugins.Items) > 1 {
		return fmt.Errorf("several profiles have the plugin %q; name one of %s", s.id, strings.Join(namesOf(plugins.Values(), pluginName), ", "))
	}
	return showFirst(r, s, plugins.Items, forPeople)
}

// getShadows takes the name of the live profile as an id.
func getShadows(ctx context.Context, r remote, s selection) error {
	shadows, err := r.Shadows(ctx)
	switch {
	case err != nil:
		return err
	case s.id != "":
		shadows = client.Shadows{List: shadows.Where(func(shadow engine.ShadowReport) bool { return shadow.Profile == s.id })}
		return showFirst(r, s, shadows.Items, func(w io.Writer) error { return report.ShadowsWithExamples(w, shadows) })
	case len(shadows.Items)+len(shadows.Canaries) == 0 && !r.json:
		r.notice("no profile has a shadow or a canary")
	}
	return show(r, shadows, func(w io.Writer) error { return report.ShadowsWithExamples(w, shadows) })
}

// getReplicas takes a replica's URL as an id, with or without its scheme.
func getReplicas(ctx context.Context, r remote, s selection) error {
	cluster, err := r.Cluster(ctx)
	if err != nil {
		return err
	}
	replicas := slices.DeleteFunc(slices.Clone(cluster.Value.Replicas), func(replica client.Item[client.Replica]) bool {
		return s.id != "" && replica.Value.URL != s.id && !strings.HasSuffix(replica.Value.URL, "://"+s.id)
	})
	forPeople := func(w io.Writer) error {
		return report.Replicas(w, cluster.Value, replicas, r.AskReplicas(ctx, cluster.Value))
	}
	if s.id == "" {
		return show(r, cluster, forPeople)
	}
	return showFirst(r, s, replicas, forPeople)
}

func (s selection) hasCandidate(c engine.CandidateState) bool {
	return (s.state == "" || slices.Contains(report.CandidateStates(c), s.state)) && s.hasLabels(c.Labels)
}

func (s selection) hasLabels(labels map[string]string) bool {
	for key, wanted := range s.labels {
		if value, has := labels[key]; !has || value != wanted {
			return false
		}
	}
	return true
}

// checkCandidate keeps a misspelled --candidate from looking like one that has been drained.
func (s selection) checkCandidate(ctx context.Context, r remote) (err error) {
	if s.candidate != "" {
		_, err = r.Candidate(ctx, s.candidate)
	}
	return err
}

// showOne is for a kind that has a route for one item.
func showOne[T any](ctx context.Context, r remote, s selection, read func(context.Context, string) (client.Item[T], error), table func(io.Writer, []T) error) error {
	item, err := read(ctx, s.id)
	if err != nil {
		return err
	}
	return show(r, item, func(w io.Writer) error { return table(w, []T{item.Value}) })
}

func showList[T any](r remote, s selection, list client.List[T], table func(io.Writer, []T) error) error {
	if len(list.Items) == 0 && !r.json {
		r.notice("found no %s", s.kind)
		return nil
	}
	return show(r, list, func(w io.Writer) error { return table(w, list.Values()) })
}

// showNamed shows a whole list, or the item that the selection names.
func showNamed[T any](r remote, s selection, list client.List[T], name func(T) string, table func(io.Writer, []T) error) error {
	if s.id == "" {
		return showList(r, s, list, table)
	}
	found := list.Where(func(item T) bool { return name(item) == s.id })
	return showFirst(r, s, found.Items, func(w io.Writer) error { return table(w, found.Values()) })
}

// showFirst shows the item that was found for the selection's id, if any was.
func showFirst[T any](r remote, s selection, found []client.Item[T], forPeople func(io.Writer) error) error {
	if len(found) == 0 {
		return fmt.Errorf("there is no %s %.100q; list the %s with: berth get %[3]s", strings.TrimSuffix(s.kind, "s"), s.id, s.kind)
	}
	return show(r, found[0], forPeople)
}
