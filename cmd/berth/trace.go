package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/input"
	"github.com/berth-scheduler/berth/internal/input/trace"
)

const (
	alibabaFormat = "alibaba-gpu-2023"
	swfFormat     = "swf"
)

type importFlags struct {
	format, part string
	alibaba      trace.AlibabaOptions
}

func traceCommand() *cobra.Command {
	var flags importFlags
	cmd := &cobra.Command{
		Use:   "import --format NAME [--part PART] FILE",
		Short: "Print a public trace as candidates or as requests",
		Example: "  berth trace import --format " + alibabaFormat + " openb_node_list_all_node.csv > candidates.jsonl\n" +
			"  berth trace import --format " + alibabaFormat + " openb_pod_list_gpuspec33.csv > requests.jsonl\n" +
			"  berth trace import --format " + swfFormat + " --part candidates log.swf > candidates.jsonl\n" +
			"  berth trace import --format " + swfFormat + " --part requests log.swf > requests.jsonl",
		RunE: flags.run,
	}
	cmd.Flags().StringVar(&flags.format, "format", "", "the trace's format, by `NAME`: "+alibabaFormat+" or "+swfFormat)
	cmd.Flags().StringVar(&flags.part, "part", "", "the `PART` to print: candidates or requests; required for "+swfFormat)
	cmd.Flags().BoolVar(&flags.alibaba.Times, "times", false, `give requests their "at" and "duration", so that they also leave; `+swfFormat+" always does")
	cmd.Flags().BoolVar(&flags.alibaba.Devices, "devices", false, "give each GPU as a device of its own, for the plugin devices; only for "+alibabaFormat)
	return group("trace", "Convert public traces", cmd)
}

func (f *importFlags) run(cmd *cobra.Command, args []string) error {
	part := trace.Part(f.part)
	switch {
	case f.format != alibabaFormat && f.format != swfFormat:
		return fmt.Errorf("want --format %s or --format %s", alibabaFormat, swfFormat)
	case part != "" && part != trace.Candidates && part != trace.Requests:
		return fmt.Errorf("--part is %.40q; want candidates or requests", part)
	case part == "" && f.format == swfFormat:
		return errors.New("an SWF log holds both the machine and its jobs; choose one with --part candidates or --part requests")
	case f.alibaba.Devices && f.format == swfFormat:
		return errors.New("an SWF log has no GPUs; leave out --devices")
	case len(args) != 1:
		return fmt.Errorf("want one file, and got %d; see %s --help", len(args), cmd.CommandPath())
	}
	var notes []string
	lines, err := input.File(args[0], cmd.InOrStdin(), func(r io.Reader) (lines []byte, err error) {
		if f.format == alibabaFormat {
			return trace.Alibaba(r, part, f.alibaba)
		}
		lines, notes, err = trace.SWF(r, part)
		return lines, err
	})
	if err != nil {
		return err
	}
	if f.format == swfFormat && cmd.Flags().Changed("times") {
		notes = append(notes, `warning: --times has no effect, as requests from an SWF log always have "at" and "duration"`)
	}
	for _, note := range notes {
		fmt.Fprintln(cmd.ErrOrStderr(), "berth:", note)
	}
	_, err = cmd.OutOrStdout().Write(lines)
	return failed(err)
}
