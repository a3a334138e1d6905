package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/input"
	"github.com/berth-scheduler/berth/internal/input/trace"
)

const alibabaFormat = "alibaba-gpu-2023"

func traceCommand() *cobra.Command {
	var format string
	var times bool
	cmd := &cobra.Command{
		Use:   "import --format " + alibabaFormat + " FILE.csv",
		Short: "Print a public list of nodes as candidates, or one of pods as requests",
		Example: "  berth trace import --format " + alibabaFormat + " openb_node_list_all_node.csv > candidates.jsonl\n" +
			"  berth trace import --format " + alibabaFormat + " openb_pod_list_gpuspec33.csv > requests.jsonl",
		RunE: func(cmd *cobra.Command, args []string) error {
			if format != alibabaFormat {
				return fmt.Errorf("want --format %s, the only one that there is", alibabaFormat)
			}
			if len(args) != 1 {
				return fmt.Errorf("want one CSV file, the nodes or the pods, and got %d; see %s --help", len(args), cmd.CommandPath())
			}
			lines, err := input.File(args[0], cmd.InOrStdin(), func(r io.Reader) ([]byte, error) { return trace.Alibaba(r, times) })
			if err != nil {
				return err
			}
			_, err = cmd.OutOrStdout().Write(lines)
			return failed(err)
		},
	}
	cmd.Flags().StringVar(&format, "format", "", "the trace's format, by `NAME`: "+alibabaFormat)
	cmd.Flags().BoolVar(&times, "times", false, `give requests their "at" and "duration", so that they also leave`)
	return group("trace", "Convert public traces", cmd)
}
