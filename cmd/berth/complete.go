package main

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/cli/client"
)

// completionTimeout is how long a press of Tab may keep the shell waiting, unless the line has a --timeout.
const completionTimeout = 2 * time.Second

// plainWord matches what every shell takes as it is. Other ids are not offered: anyone who can submit chooses
// them, and completion scripts expand what they are given. Cobra gives a meaning to a word that begins with _ or a colon.
var plainWord = regexp.MustCompile(`^[\pL\pN./][\pL\pN._/:@+,=-]*$`)

// A nameSource asks the daemon for ids or names. It may leave out those that lack the prefix.
type nameSource func(ctx context.Context, c *client.Client, prefix string) ([]string, error)

// completion offers what the daemon knows. On any error it offers nothing, and says nothing.
func completion(source nameSource) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		timeout := completionTimeout
		if given, err := cmd.Flags().GetDuration("timeout"); err == nil && cmd.Flag("timeout").Changed {
			timeout = given
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
		defer cancel()
		var names []string
		if c, err := connect(cmd, timeout); err == nil {
			names, _ = source(ctx, c, prefix)
		}
		return slices.DeleteFunc(names, func(name string) bool {
			return !strings.HasPrefix(name, prefix) || !plainWord.MatchString(name) || slices.Contains(args, name)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

// completeFlag is for a flag that has just been defined, so that registering cannot fail.
func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	_ = cmd.RegisterFlagCompletionFunc(flag, complete)
}

func idsOf(collection client.Collection) nameSource {
	return func(ctx context.Context, c *client.Client, prefix string) ([]string, error) {
		return c.IDs(ctx, collection, prefix)
	}
}

func namesOf[T any](items []T, name func(T) string) []string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	return names
}

func queueNames(ctx context.Context, c *client.Client, _ string) ([]string, error) {
	queues, err := c.Queues(ctx)
	return namesOf(queues.Values(), queueName), err
}

func resourceNames(ctx context.Context, c *client.Client, _ string) ([]string, error) {
	resources, err := c.Resources(ctx)
	return namesOf(resources.Values(), resourceName), err
}

func pluginNames(ctx context.Context, c *client.Client, _ string) ([]string, error) {
	plugins, err := c.Plugins(ctx)
	return namesOf(plugins.Values(), pluginName), err
}

func shadowedProfiles(ctx context.Context, c *client.Client, _ string) ([]string, error) {
	shadows, err := c.Shadows(ctx)
	return namesOf(shadows.Values(), shadowedProfile), err
}

func replicaURLs(ctx context.Context, c *client.Client, _ string) ([]string, error) {
	cluster, err := c.Cluster(ctx)
	return namesOf(cluster.Value.Replicas, func(r client.Item[client.Replica]) string { return r.Value.URL }), err
}
