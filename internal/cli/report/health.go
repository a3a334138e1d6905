package report

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/cli/client"
)

// This file has the tables of what a daemon runs: its plugins, shadows and replicas.

// Plugins lists a daemon's plugins with their health, and says what last happened to them.
func Plugins(w io.Writer, plugins client.Plugins) error {
	const digestLength = 12
	t := newTable(w, "")
	if len(plugins.Items) == 0 {
		fmt.Fprintln(t, "No plugin is loaded.")
	} else {
		t.row("PROFILE", "PLUGIN", "ROLE", "VERSION", "SHA256", "FAULTS", "HEALTH")
	}
	for _, p := range plugins.Values() {
		digest := cmp.Or(p.SHA256[:min(len(p.SHA256), digestLength)], none)
		t.row(p.Profile, p.Name, strings.Join(p.Roles, ","), cmp.Or(p.Manifest.Version, none), digest, strconv.Itoa(p.Health.Faults), pluginHealth(p))
	}
	writeArtifacts(t, plugins.Values())
	if plugins.Version != "" {
		fmt.Fprintf(t, "The live policy has the version %s.\n", Safe(plugins.Version))
	}
	if r := plugins.LastReload; r != nil && r.OK {
		fmt.Fprintf(t, "The last reload was %s.\n", fromNow(r.Time))
	} else if r != nil {
		fmt.Fprintf(t, "The last reload, %s, was refused:\n", fromNow(r.Time))
		for line := range strings.Lines(r.Error) {
			fmt.Fprintln(t, " ", Safe(strings.TrimSpace(line)))
		}
	}
	if r := plugins.Rollback; r != nil && r.Automatic {
		fmt.Fprintf(t, "A rollback is in force. The daemon made it by itself, %s: %s\n", fromNow(r.Time), Safe(r.Cause))
	} else if r != nil {
		fmt.Fprintf(t, "A rollback is in force. An operator made it, %s.\n", fromNow(r.Time))
	}
	return t.Flush()
}

func pluginHealth(p berth.PluginInfo) string {
	switch h := p.Health; {
	case h.Failing:
		return "failing: " + h.LastFault
	case h.NotPure != "":
		return "ok, but not cached: " + h.NotPure
	case h.LastFault != "":
		return "ok; its last fault: " + h.LastFault
	}
	return "ok"
}

// Reloaded says what a reload did.
func Reloaded(w io.Writer, r client.Reload) error {
	text := "reloaded; no plugin had to be started"
	if len(r.Started) > 0 {
		text = "reloaded; new or changed: " + strings.Join(r.Started, ", ")
	}
	if r.RollbackEnded {
		text += "; the rollback has ended, so all of the policy in the files is live"
	}
	if r.RolledBack {
		text += "; the files still have what was rolled back, so the rollback stays in force and no change to their policy applies; correct them, or run berth rollback --undo"
	}
	if len(r.Stale) > 0 {
		text += "; the registry could not be reached, so these tags keep their earlier plugins: " + strings.Join(r.Stale, ", ")
	}
	if len(r.NeedsRestart) > 0 {
		text += "; a restart is needed for the changes to " + strings.Join(r.NeedsRestart, ", ")
	}
	_, err := fmt.Fprintln(w, Safe(text))
	return err
}

// RolledBack says what a rollback did. It leaves out the replicas that have failed to follow.
func RolledBack(w io.Writer, r client.Rollback) error {
	t := newTable(w, "")
	if r.Automatic {
		fmt.Fprintf(t, "The daemon has already rolled back by itself, %s: %s\n", fromNow(r.Time), Safe(r.Cause))
	}
	fmt.Fprintf(t, "The version %s is live, in place of %s. It was rolled back %s:\n", Safe(r.To), Safe(r.From), fromNow(r.Time))
	for _, change := range r.Changes {
		fmt.Fprintln(t, " ", Safe(change))
	}
	for _, other := range r.Replicas {
		if other.To == r.To {
			fmt.Fprintf(t, "The replica %s has followed.\n", Safe(other.URL))
		} else if other.Error == "" {
			fmt.Fprintf(t, "The replica %s has gone back to another version, %s.\n", Safe(other.URL), Safe(other.To))
		}
	}
	fmt.Fprintln(t, "Now correct the files, or the tag that has moved, because a restart would load the same version again. If this was not what you wanted, run berth rollback --undo.")
	return t.Flush()
}

// writeShadows lists the shadows and the canaries.
func writeShadows(w io.Writer, shadows client.Shadows) error {
	t := newTable(w, "")
	if len(shadows.Items) > 0 {
		t.row("PROFILE", "SHADOW", "SINCE", "COMPARED", "DIFFERENT", "FAILED", "SKIPPED")
	}
	for _, s := range shadows.Values() {
		different := fmt.Sprint(s.Different)
		if s.Compared > 0 {
			different += fmt.Sprintf(" (%.3g%%)", 100*float64(s.Different)/float64(s.Compared))
		}
		t.row(s.Profile, s.Shadow, fromNow(s.Since), fmt.Sprint(s.Compared), different, fmt.Sprint(s.Failed), fmt.Sprint(s.Skipped))
	}
	for _, c := range shadows.Canaries {
		fmt.Fprintf(t, "The canary %s decides %g%% of the requests of the profile %s.\n", Safe(c.Canary), c.Percent, Safe(c.Profile))
	}
	return t.Flush()
}

// ShadowsWithExamples lists the shadows and the canaries, and then each shadow's latest differences.
func ShadowsWithExamples(w io.Writer, shadows client.Shadows) error {
	if err := writeShadows(w, shadows); err != nil {
		return err
	}
	t := newTable(w, "")
	for _, s := range shadows.Values() {
		if len(s.Examples) > 0 {
			fmt.Fprintf(t, "\nWhere %s differs from %s, newest first:\n", Safe(s.Shadow), Safe(s.Profile))
			t.row("REQUEST", "WHEN", "LIVE", "SHADOW")
		}
		for _, e := range s.Examples {
			t.row(e.Request, fromNow(e.Time), formatOutcome(e.Live), formatOutcome(e.Shadow))
		}
	}
	return t.Flush()
}

func formatOutcome(o engine.Outcome) string {
	text := string(o.Status)
	if len(o.Placements) > 0 {
		text += " on " + formatPlacements(o.Placements)
	}
	if o.Reason != "" {
		text += ": " + o.Reason
	}
	return strings.Join(append([]string{text}, o.Warnings...), "; ")
}

// Replicas lists some of a cluster's replicas.
func Replicas(w io.Writer, cluster client.Cluster, replicas []client.Item[client.Replica], readiness map[string]client.Readiness) error {
	t := newTable(w, "")
	switch {
	case len(replicas) > 0:
		t.row("REPLICA", "ROLE", "CONFIGURATION", "PLUGINS", "DIFFERS IN", "READY")
	case cluster.Leader == "":
		fmt.Fprintln(t, "This replica knows of no leader, and of no other replica.")
	case cluster.Leader == cluster.Self:
		fmt.Fprintln(t, "This daemon is the leader, and has no replicas.")
	default:
		fmt.Fprintf(t, "The leader is %s.\n", Safe(cluster.Leader))
	}
	for _, item := range replicas {
		r, role, ready := item.Value, "follower", "yes"
		if r.URL == cluster.Leader {
			role = "leader"
		}
		if answer := readiness[r.URL]; !answer.Answered {
			ready = "unknown: " + answer.Reason
		} else if !answer.Ready {
			ready = "no: " + answer.Reason
		}
		t.row(r.URL, role, r.Configuration, r.Plugins, cmp.Or(strings.Join(cluster.Differences(r), ","), none), ready)
	}
	return t.Flush()
}
