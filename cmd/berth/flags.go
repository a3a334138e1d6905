package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/cli/report"
)

// inputFlag defines a flag that names a file of records. Giving it twice would drop
// a file unseen, so that gets a warning. It is no error, as scripts override their own defaults.
func inputFlag(cmd *cobra.Command, path *string, name, usage string) {
	cmd.Flags().Func(name, usage, func(next string) error {
		if *path != "" && *path != next {
			fmt.Fprintf(cmd.ErrOrStderr(), "berth: warning: --%s is given more than once and takes one file, so %s is not read\n", name, report.Safe(*path))
		}
		*path = next
		return nil
	})
}

// parsePairs reads the values of a flag, each of which is KEY=VALUE or several of those with commas between.
// A part without an equals sign belongs to the value before it, so a value may have commas.
func parsePairs(flag string, values []string) (map[string]string, error) {
	pairs := map[string]string{}
	for _, text := range values {
		last := ""
		for part := range strings.SplitSeq(text, ",") {
			key, value, isPair := strings.Cut(part, "=")
			key = strings.TrimSpace(key)
			_, isRepeated := pairs[key]
			switch {
			case !isPair && last != "":
				pairs[last] += "," + part
			case !isPair || key == "":
				return nil, fmt.Errorf("--%s is %.60q; want KEY=VALUE", flag, text)
			case isRepeated:
				return nil, fmt.Errorf("--%s has the key %.60q twice; keep one", flag, key)
			default:
				pairs[key], last = value, key
			}
		}
	}
	return pairs, nil
}
