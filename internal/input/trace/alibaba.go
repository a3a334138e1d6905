package trace

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/berth-scheduler/berth/internal/input"
)

// alibabaAmounts keeps the units of the CSV file, so that an output line is easy to compare
// with its row.
type alibabaAmounts[GPU int64 | string] struct {
	CPU    string `json:"cpu"`
	Memory string `json:"memory"`
	GPU    GPU    `json:"gpu,omitempty"`
}

type alibabaNode struct {
	ID       string                `json:"id"`
	Labels   map[string]string     `json:"labels,omitempty"`
	Capacity alibabaAmounts[int64] `json:"capacity"`
}

type alibabaDeviceNode struct {
	ID       string                     `json:"id"`
	Labels   map[string]string          `json:"labels,omitempty"`
	Capacity map[string]json.RawMessage `json:"capacity"`
}

// AlibabaOptions says what a converted line includes.
type AlibabaOptions struct {
	// Times gives requests their arrival times and durations.
	Times bool
	// Devices makes each GPU a resource of its own, which requests ask for in spec.devices.
	Devices bool
}

// maxDevices is far above any real node, and keeps a mistyped count from filling the memory.
const maxDevices = 256

type alibabaTask struct {
	ID     string                 `json:"id"`
	Demand alibabaAmounts[string] `json:"demand"`
	Spec   struct {
		Selector map[string][]string `json:"selector,omitempty"`
		Devices  map[string]float64  `json:"devices,omitempty"`
	} `json:"spec,omitzero"`
	At       *int64 `json:"at,omitempty"`
	Duration *int64 `json:"duration,omitempty"`
}

const gpuModelLabel = "gpu_model"

// Alibaba converts a CSV file of Alibaba's cluster-trace-gpu-v2023 to JSON Lines. A node list
// becomes candidates, and a pod list becomes requests. If part is not empty, the file must be
// of that kind.
func Alibaba(r io.Reader, part Part, options AlibabaOptions) ([]byte, error) {
	t, err := newCSV(r)
	switch {
	case err != nil:
		return nil, err
	case t.has("sn") && part == Requests:
		return nil, input.AtLine(1, errors.New("this is a node list, which gives candidates; leave out --part requests, or name a pod list"))
	case t.has("sn"):
		return t.convert("sn", func() ([]byte, error) {
			line := t.nodeLine(options.Devices)
			_, err := input.ParseDescription(line, "")
			return line, err
		})
	case t.has("name") && part == Candidates:
		return nil, input.AtLine(1, errors.New("this is a pod list, which gives requests; leave out --part candidates, or name a node list"))
	case t.has("name"):
		return t.convert("name", func() ([]byte, error) {
			line, _ := json.Marshal(t.task(options))
			_, err := input.ParseTimedRequest(line)
			return line, err
		})
	}
	return nil, input.AtLine(1, fmt.Errorf("the header is %.80q; want that of a node list (sn,cpu_milli,…) or a pod list (name,cpu_milli,…), split by commas, semicolons or tabs", strings.Join(t.header, ",")))
}

// nodeLine ignores the errors of json.Marshal, because strings and integers cannot fail to encode.
func (t *csvTable) nodeLine(devices bool) []byte {
	n := t.node()
	if !devices {
		line, _ := json.Marshal(n)
		return line
	}
	if n.Capacity.GPU > maxDevices {
		t.firstErr = cmp.Or(t.firstErr, fmt.Errorf("gpu is %d; want at most %d devices on a node", n.Capacity.GPU, maxDevices))
	}
	capacity := map[string]json.RawMessage{"cpu": strconv.AppendQuote(nil, n.Capacity.CPU), "memory": strconv.AppendQuote(nil, n.Capacity.Memory)}
	for i := range min(n.Capacity.GPU, maxDevices) {
		capacity[fmt.Sprint("gpu/", i)] = json.RawMessage("1")
	}
	line, _ := json.Marshal(alibabaDeviceNode{n.ID, n.Labels, capacity})
	return line
}

func (t *csvTable) node() alibabaNode {
	n := alibabaNode{ID: t.text("sn")}
	n.Capacity = alibabaAmounts[int64]{fmt.Sprint(t.count("cpu_milli"), "m"), fmt.Sprint(t.count("memory_mib"), "Mi"), t.count("gpu")}
	if model := t.text("model"); model != "" {
		n.Labels = map[string]string{gpuModelLabel: model}
	}
	return n
}

func (t *csvTable) task(options AlibabaOptions) alibabaTask {
	task := alibabaTask{ID: t.text("name")}
	task.Demand.CPU, task.Demand.Memory = fmt.Sprint(t.count("cpu_milli"), "m"), fmt.Sprint(t.count("memory_mib"), "Mi")
	switch gpu := t.count("num_gpu") * t.count("gpu_milli"); {
	case gpu == 0:
	case options.Devices && t.count("gpu_milli") != 1000 && (gpu > 1000 || t.count("num_gpu") > 1):
		t.firstErr = cmp.Or(t.firstErr, fmt.Errorf("num_gpu is %d and gpu_milli is %d; want a share of one GPU, or whole GPUs with gpu_milli 1000", t.count("num_gpu"), t.count("gpu_milli")))
	case options.Devices:
		task.Spec.Devices = map[string]float64{"gpu": float64(gpu) / 1000}
	default:
		task.Demand.GPU = fmt.Sprint(gpu, "m")
	}
	if t.has("gpu_spec") && t.text("gpu_spec") != "" {
		task.Spec.Selector = map[string][]string{gpuModelLabel: strings.Split(t.text("gpu_spec"), "|")}
	}
	if !options.Times {
		return task
	}
	task.At = new(t.count("creation_time"))
	if t.text("deletion_time") == "" {
		return task
	}
	// The duration starts when the pod was scheduled, so it leaves out the time that the pod
	// waited in the original cluster.
	began := "scheduled_time"
	if t.text(began) == "" {
		began = "creation_time"
	}
	task.Duration = new(t.count("deletion_time") - t.count(began))
	if *task.Duration < 0 {
		t.firstErr = cmp.Or(t.firstErr, fmt.Errorf("deletion_time is before %s", began))
	}
	return task
}
