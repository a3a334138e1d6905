package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/input"
	"github.com/berth-scheduler/berth/internal/input/trace"
	"github.com/berth-scheduler/berth/internal/kube/dump"
)

const (
	alibabaFormat    = "alibaba-gpu-2023"
	swfFormat        = "swf"
	kubernetesFormat = "kubernetes"
)

type importFlags struct {
	format, part string
	alibaba      trace.AlibabaOptions
}

func traceCommand() *cobra.Command {
	var flags importFlags
	cmd := &cobra.Command{
		Use:   "import --format NAME [--part PART] FILE",
		Short: "Print a public trace, or your own cluster, as candidates or as requests",
		Long: "Print a public trace, or your own cluster, as candidates or as requests.\n\n" +
			"The format " + kubernetesFormat + " reads what kubectl prints: bound pods count as \"used\", and\n" +
			"pending ones are the requests. To try a policy with nothing installed in the cluster:\n\n" +
			"  " + dump.Command + " > cluster.json\n" +
			"  berth trace import --format " + kubernetesFormat + " --part candidates cluster.json > nodes.jsonl\n" +
			"  berth trace import --format " + kubernetesFormat + " --part requests cluster.json > pods.jsonl\n" +
			"  berth schedule -c berth.toml --candidates nodes.jsonl --requests pods.jsonl",
		Example: "  berth trace import --format " + alibabaFormat + " openb_node_list_all_node.csv > candidates.jsonl\n" +
			"  berth trace import --format " + alibabaFormat + " openb_pod_list_gpuspec33.csv > requests.jsonl\n" +
			"  berth trace import --format " + swfFormat + " --part candidates log.swf > candidates.jsonl\n" +
			"  berth trace import --format " + swfFormat + " --part requests log.swf > requests.jsonl",
		RunE: flags.run,
	}
	cmd.Flags().StringVar(&flags.format, "format", "", "the file's format, by `NAME`: "+alibabaFormat+", "+swfFormat+" or "+kubernetesFormat)
	cmd.Flags().StringVar(&flags.part, "part", "", "the `PART` to print: candidates or requests; required for "+swfFormat+" and "+kubernetesFormat)
	cmd.Flags().BoolVar(&flags.alibaba.Times, "times", false, `give requests their "at" and "duration", so that they also leave; `+swfFormat+" always does, and "+kubernetesFormat+" cannot")
	cmd.Flags().BoolVar(&flags.alibaba.Devices, "devices", false, "give each GPU as a device of its own, for the plugin devices; only for "+alibabaFormat)
	return group("trace", "Convert public traces, and what kubectl prints", cmd)
}

func (f *importFlags) run(cmd *cobra.Command, args []string) error {
	part := trace.Part(f.part)
	switch {
	case f.format != alibabaFormat && f.format != swfFormat && f.format != kubernetesFormat:
		return fmt.Errorf("want --format %s, --format %s or --format %s", alibabaFormat, swfFormat, kubernetesFormat)
	case part != "" && part != trace.Candidates && part != trace.Requests:
		return fmt.Errorf("--part is %.40q; want candidates or requests", part)
	case part == "" && f.format == swfFormat:
		return errors.New("an SWF log holds both the machine and its jobs; choose one with --part candidates or --part requests")
	case f.alibaba.Devices && f.format == swfFormat:
		return errors.New("an SWF log has no GPUs; leave out --devices")
	case part == "" && f.format == kubernetesFormat:
		return errors.New("choose the nodes with --part candidates, or the pending pods with --part requests")
	case f.alibaba.Devices && f.format == kubernetesFormat:
		return errors.New("kubectl's output doesn't say which GPU a pod has; leave out --devices")
	case f.alibaba.Times && f.format == kubernetesFormat:
		return errors.New("kubectl's output doesn't say how long a pending pod will run; leave out --times")
	case len(args) != 1:
		return fmt.Errorf("want one file, and got %d; see %s --help", len(args), cmd.CommandPath())
	}
	var notes []string
	lines, err := input.File(args[0], cmd.InOrStdin(), func(r io.Reader) (lines []byte, err error) {
		switch {
		case f.format == alibabaFormat:
			lines, err = trace.Alibaba(r, part, f.alibaba)
		case f.format == swfFormat:
			lines, notes, err = trace.SWF(r, part)
		case part == trace.Candidates:
			lines, notes, err = jsonLines(dump.Candidates(r))
		default:
			lines, notes, err = jsonLines(dump.Requests(r))
		}
		return lines, err
	})
	if err != nil {
		return err
	}
	if f.format == swfFormat && cmd.Flags().Changed("times") {
		notes = append(notes, `warning: --times has no effect, as requests from an SWF log always have "at" and "duration"`)
	}
	for _, note := range notes {
		fmt.Fprintln(cmd.ErrOrStderr(), "berth:", report.Safe(note))
	}
	_, err = cmd.OutOrStdout().Write(lines)
	return failed(err)
}

// jsonLines encodes the records that a reader returned, and passes on its notes and its error.
func jsonLines[T berth.Candidate | berth.Request](records []T, notes []string, err error) ([]byte, []string, error) {
	var lines bytes.Buffer
	encoder := jsonEncoder(&lines)
	for _, record := range records {
		err = errors.Join(err, encoder.Encode(record))
	}
	return lines.Bytes(), notes, err
}
