package report

import (
	"bufio"
	"fmt"
	"io"

	"github.com/berth-scheduler/berth/internal/cli/client"
)

// Status writes an overview of a daemon, with its problems first.
func Status(w io.Writer, s client.Status) error {
	out := bufio.NewWriter(w) // Flush returns the first error of any write
	ready, problems := "ready", "no problems"
	if !s.Ready {
		ready = "not ready"
	}
	if len(s.Problems) > 0 {
		problems = Plural(len(s.Problems), "problem")
	}
	fmt.Fprintf(out, "Berth at %s is %s, with %s.\n", Safe(s.Server), ready, problems)
	for _, problem := range s.Problems {
		fmt.Fprintln(out, "  !", Safe(problem))
	}
	part := func(key, title string, write func() error) {
		fmt.Fprintln(out)
		if reason, unavailable := s.Unavailable[key]; unavailable {
			fmt.Fprintf(out, "%s are not shown: %s\n", title, Safe(reason))
		} else {
			_ = write()
		}
	}
	part("resources", "Resources", func() error {
		if len(s.Resources.Items) == 0 {
			_, err := fmt.Fprintln(out, "No candidate has any capacity.")
			return err
		}
		return Resources(out, s.Resources.Values())
	})
	part("queues", "Queues", func() error { return Queues(out, s.Queues.Values()) })
	part("plugins", "Plugins", func() error { return Plugins(out, *s.Plugins) })
	if s.Shadows == nil || len(s.Shadows.Items)+len(s.Shadows.Canaries) > 0 {
		part("shadows", "Shadows", func() error { return writeShadows(out, *s.Shadows) })
	}
	part("cluster", "Replicas", func() error { return Replicas(out, s.Cluster.Value, s.Cluster.Value.Replicas, s.Readiness) })
	return out.Flush()
}
