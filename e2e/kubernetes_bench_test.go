//go:build kubernetes

package e2e_test

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

// BenchmarkKubernetes binds 5,000 pods to 5,000 nodes, each time on a fresh control plane: without the
// extender, with it as in the example, and with it and no shortlist. It does so with kube-scheduler's
// own sampling, and with every node considered as in the example.
func BenchmarkKubernetes(b *testing.B) {
	for _, percentage := range []string{"0", "100"} {
		b.Run("percentageOfNodesToScore="+percentage, func(b *testing.B) {
			var without float64
			b.Run("without", func(b *testing.B) { without = bindAll(b, percentage, nil) })
			with := func(edits ...string) func(*testing.B) {
				return func(b *testing.B) {
					// With no compiled code at hand, as in a new pod.
					if rate := bindAll(b, percentage, &replica{edits: append(edits, plugintest.CacheDir(), b.TempDir())}); without > 0 {
						b.ReportMetric(rate/without, "of-the-rate-without")
					}
				}
			}
			b.Run("example", with())
			b.Run("no-shortlist", with("shortlist = 50", ""))
		})
	}
}

func bindAll(b *testing.B, percentage string, extender *replica) (rate float64) {
	const size = 5000
	p := startPlane(b)
	var nodes []*corev1.Node
	var pods []*corev1.Pod
	for i := range size {
		nodes = append(nodes, node(fmt.Sprintf("b%d-r%d-h%d", i/640, i/40, i), 16+i%4*16))
		pods = append(pods, with(pod(fmt.Sprint("pod-", i), 1+i%7), func(p *corev1.Pod) {
			p.Spec.Containers[0].Resources.Requests[corev1.ResourceMemory] = *resource.NewQuantity(int64(512+i)<<20, resource.BinarySI)
		}))
	}
	p.addNodes(nodes...)
	p.addPods(pods...)
	edits := []string{"percentageOfNodesToScore: 100", "percentageOfNodesToScore: " + percentage, "qps: 200", "qps: 5000", "burst: 400", "burst: 5000"}
	var berth *daemon
	if extender != nil {
		berth = p.startBerth(*extender)
	} else {
		edits = append(edits, "filterVerb: filter", "", "prioritizeVerb: prioritize", "", "preemptVerb: preempt", "")
	}
	binds, err := p.CoreV1().Pods("default").Watch(b.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName!=", ResourceVersion: "0"})
	require.NoError(b, err)
	defer binds.Stop()
	defer p.startScheduler(edits...).stop(syscall.SIGKILL)
	<-binds.ResultChan()
	began := time.Now()
	for range size - 1 {
		require.NotNil(b, (<-binds.ResultChan()).Object, "the watch ended")
	}
	rate = (size - 1) / time.Since(began).Seconds()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(rate, "pods/s")
	if extender != nil {
		require.GreaterOrEqual(b, berth.metric(`berth_http_responses_total{code="200",route="extender prioritize"}`), float64(size))
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", berth.cmd.Process.Pid))
		require.NoError(b, err)
		for field, unit := range map[string]string{"VmHWM": "peak-MB", "VmRSS": "final-MB"} {
			kiB, _ := strconv.ParseFloat(string(regexp.MustCompile(field + `:\s+(\d+)`).FindSubmatch(status)[1]), 64)
			b.ReportMetric(kiB*1024/1e6, unit)
		}
		b.ReportMetric(berth.metric("process_cpu_seconds_total"), "berth-cpu-s")
	}
	return rate
}
