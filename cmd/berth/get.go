package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/cli/client"
)

// A kind is something that berth get lists.
type kind struct {
	// name is the plural. Without its last letter, it is the singular.
	name string
	// filters names the flags that apply, and states the values of --state.
	filters, states []string
	get             func(context.Context, remote, selection) error
	names           nameSource
}

// A selection is what the user asks for: one id, or else all that passes some filters.
type selection struct {
	kind, id                string
	state, queue, candidate string
	labels                  map[string]string
}

var (
	candidateStates = []string{"ready", "cordoned", "lost"}
	requestStates   = []string{"waiting", "placed", "preempted", "degraded"}
	allFilters      = []string{"state", "queue", "label", "candidate"}
)

var kinds = []kind{
	{"candidates", []string{"state", "label"}, candidateStates, getCandidates, idsOf(client.AllCandidates)},
	{"requests", allFilters, requestStates, getRequests, idsOf(client.AllRequests)},
	{"reservations", []string{"queue", "label", "candidate"}, nil, getReservations, idsOf(client.AllReservations)},
	{"queues", nil, nil, getQueues, queueNames},
	{"resources", nil, nil, getResources, resourceNames},
	{"plugins", nil, nil, getPlugins, pluginNames},
	{"shadows", nil, nil, getShadows, shadowedProfiles},
	{"replicas", nil, nil, getReplicas, replicaURLs},
	{"endpoints", []string{"state", "label"}, candidateStates, getEndpoints, idsOf(client.AllEndpoints)},
}

func kindNames() []string { return namesOf(kinds, func(k kind) string { return k.name }) }

// kindOf returns the kind that the first argument names.
func kindOf(args []string) (kind, error) {
	want := strings.Join(kindNames(), ", ")
	if len(args) == 0 {
		return kind{}, fmt.Errorf("the kind is missing; use: berth get KIND [ID], with one of %s", want)
	}
	i := slices.IndexFunc(kinds, func(k kind) bool { return strings.EqualFold(k.name, args[0]) || strings.EqualFold(k.name, args[0]+"s") })
	if i < 0 {
		return kind{}, fmt.Errorf("the kind is %.40q; want one of %s", args[0], want)
	}
	return kinds[i], nil
}

func getCommand() *cobra.Command {
	var s selection
	var labels []string
	cmd := &cobra.Command{
		Use:   "get KIND [ID]",
		Short: "List what a daemon has, such as candidates, requests or queues",
		Long:  "Lists what a daemon has, or shows one item. The kinds, which may also be singular, are:\n" + strings.Join(kindNames(), ", ") + ".",
		Example: "  berth get requests --state waiting --queue vision\n" +
			"  berth get reservations --candidate node-1\n" +
			"  berth get candidate node-1 --json",
		ValidArgsFunction: completeGet,
	}
	cmd.Flags().StringVar(&s.state, "state", "", "only requests, candidates or endpoints in this `STATE`")
	cmd.Flags().StringVar(&s.queue, "queue", "", "only requests or reservations in the queue of this `NAME`, or below it")
	cmd.Flags().StringVar(&s.candidate, "candidate", "", "only requests or reservations with members on the candidate of this `ID`")
	cmd.Flags().StringArrayVarP(&labels, "label", "l", nil, "only what has this label, as `KEY=VALUE`; may be repeated")
	completeFlag(cmd, "queue", completion(queueNames))
	completeFlag(cmd, "candidate", completion(idsOf(client.AllCandidates)))
	completeFlag(cmd, "state", func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		k, _ := kindOf(args) // an unknown kind has no states
		return k.states, cobra.ShellCompDirectiveNoFileComp
	})
	return callsDaemon(cmd, callTimeout, func(ctx context.Context, r remote, args []string) error {
		k, err := kindOf(args)
		if err != nil {
			return err
		}
		if err := k.check(cmd, args[1:]); err != nil {
			return err
		}
		if s.labels, err = parsePairs("label", labels); err != nil {
			return err
		}
		s.kind = k.name
		if len(args) > 1 {
			s.id = args[1]
		}
		return k.get(ctx, r, s)
	})
}

// check refuses a filter that would have no effect.
func (k kind) check(cmd *cobra.Command, ids []string) error {
	if len(ids) > 0 {
		if err := idArgs(false)(cmd, ids); err != nil {
			return err
		}
	}
	for _, name := range allFilters {
		switch flag := cmd.Flag(name); {
		case !flag.Changed:
		case !slices.Contains(k.filters, name):
			return fmt.Errorf("--%s doesn't apply to %s; leave it out", name, k.name)
		case len(ids) > 0:
			return errors.New("both an id and a filter are given; leave one out")
		case flag.Value.String() == "":
			return fmt.Errorf("--%s is empty; give a value, or leave it out", name)
		case name == "state" && !slices.Contains(k.states, flag.Value.String()):
			return fmt.Errorf("--state is %.40q; want one of %s", flag.Value, strings.Join(k.states, ", "))
		}
	}
	return nil
}

func completeGet(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) == 0 {
		return slices.DeleteFunc(kindNames(), func(name string) bool { return !strings.HasPrefix(name, prefix) }), cobra.ShellCompDirectiveNoFileComp
	}
	if k, err := kindOf(args); err == nil && len(args) == 1 {
		return completion(k.names)(cmd, nil, prefix)
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}
