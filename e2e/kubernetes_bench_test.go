//go:build kubernetes

package e2e_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/berth-scheduler/berth/internal/kube/objects"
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
			b.Run("no-shortlist", with("shortlist = 1", ""))
		})
	}
}

func bindAll(b *testing.B, percentage string, extender *replica) (rate float64) {
	const size = 5000
	p := startPlane(b)
	var pods []*corev1.Pod
	for i := range size {
		pods = append(pods, with(pod(fmt.Sprint("pod-", i), 1+i%7), func(p *corev1.Pod) {
			p.Spec.Containers[0].Resources.Requests[corev1.ResourceMemory] = *resource.NewQuantity(int64(512+i)<<20, resource.BinarySI)
		}))
	}
	p.addLargeFleet()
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
		require.GreaterOrEqual(b, berth.metric(`berth_http_responses_total{code="200",route="extender filter"}`), float64(size))
		reportMemory(b, berth)
		b.ReportMetric(berth.metric("process_cpu_seconds_total"), "berth-cpu-s")
	}
	return rate
}

// BenchmarkKubernetesMemoryOfPods starts Berth on 5,000 nodes, before and after 10,000 pods are bound to them.
func BenchmarkKubernetesMemoryOfPods(b *testing.B) {
	const size = 10_000
	p := startPlane(b)
	p.addLargeFleet()
	b.Setenv("GOGC", "2") // so that the heap holds little but what is live
	liveHeap := func() float64 {
		d := p.startBerth(replica{})
		defer d.stop(syscall.SIGTERM)
		time.Sleep(5 * time.Second) // the queue takes its copy of the pods after Berth is ready
		collections := func() float64 { return d.metric("go_gc_duration_seconds_count") }
		before := collections()
		d.eventually(func() bool { return collections() >= before+2 }) // each scrape makes garbage
		return d.metric("go_memstats_heap_alloc_bytes")
	}
	empty := liveHeap()
	var pods []*corev1.Pod
	for i := range size {
		pods = append(pods, with(pod(fmt.Sprint("pod-", i), 1), func(p *corev1.Pod) { p.Spec.NodeName = largeFleetNode(i % 5000) }))
	}
	p.addPods(pods...)
	b.ReportMetric((liveHeap()-empty)/size, "B/pod")
	b.ReportMetric(0, "ns/op")
}

func largeFleetNode(i int) string { return fmt.Sprintf("b%d-r%d-h%d", i/640, i/40, i) }

func (p *plane) addLargeFleet() {
	var nodes []*corev1.Node
	for i := range 5000 {
		nodes = append(nodes, node(largeFleetNode(i), 16+i%4*16))
	}
	p.addNodes(nodes...)
}

func reportMemory(b *testing.B, d *daemon) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", d.cmd.Process.Pid))
	require.NoError(b, err)
	for field, unit := range map[string]string{"VmHWM": "peak-MB", "VmRSS": "final-MB"} {
		kiB, _ := strconv.ParseFloat(string(regexp.MustCompile(field + `:\s+(\d+)`).FindSubmatch(status)[1]), 64)
		b.ReportMetric(kiB*1024/1e6, unit)
	}
}

// cpuSeconds is the processor time that a process has had so far.
func cpuSeconds(b *testing.B, d *daemon) float64 {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", d.cmd.Process.Pid))
	require.NoError(b, err)
	fields := strings.Fields(string(stat))
	user, _ := strconv.ParseFloat(fields[13], 64)
	system, _ := strconv.ParseFloat(fields[14], 64)
	return (user + system) / 100
}

// BenchmarkKubernetesGangs admits 500 gangs of 8 to 5,000 nodes, each in one rack, from the first write to the last pin.
// For comparison, a plain client that decides nothing makes the same writes on a fresh control plane.
func BenchmarkKubernetesGangs(b *testing.B) {
	var plain float64
	b.Run("plain-client", func(b *testing.B) { plain = admitAll(b, writeAsBerthWould) })
	b.Run("berth", func(b *testing.B) {
		var berth *daemon
		rate := admitAll(b, func(p *plane, _ [][]*corev1.Pod) *daemon {
			berth = p.startBerth(replica{settings: "qps = 5000", edits: []string{plugintest.CacheDir(), b.TempDir()}})
			return berth
		})
		if reportMemory(b, berth); plain > 0 {
			b.ReportMetric(rate/plain, "of-the-plain-rate")
		}
	})
}

func admitAll(b *testing.B, start func(*plane, [][]*corev1.Pod) *daemon) (rate float64) {
	const count, size = 500, 8
	p := startPlane(b)
	p.addLargeFleet()
	var gangs [][]*corev1.Pod
	for i := range count {
		gangs = append(gangs, gang(fmt.Sprint("gang", i), size, 4+i%13, inOneRack))
	}
	p.addPods(slices.Concat(gangs...)...)
	list, err := p.CoreV1().Pods("default").List(b.Context(), metav1.ListOptions{Limit: 1})
	require.NoError(b, err)
	// A busy API server ends a watch that falls behind.
	writes, err := watchtools.NewRetryWatcherWithContext(b.Context(), list.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: p.CoreV1().Pods("default").Watch})
	require.NoError(b, err)
	defer writes.Stop()
	first, last := make(chan time.Time, 1), make(chan time.Time)
	go func() {
		defer close(last)
		pinned := 0
		for e := range writes.ResultChan() {
			if pod, _ := e.Object.(*corev1.Pod); pod != nil && len(pod.Spec.SchedulingGates) == 0 {
				pinned++
			}
			select {
			case first <- time.Now():
			default:
			}
			if pinned == count*size {
				last <- time.Now()
				return
			}
		}
	}()
	processes := map[string]*daemon{"apiserver": p.apiServer, "etcd": p.etcd, "berth": start(p, gangs)}
	maps.DeleteFunc(processes, func(_ string, d *daemon) bool { return d == nil })
	began, before := <-first, map[string]float64{}
	for name, d := range processes {
		before[name] = cpuSeconds(b, d)
	}
	ended, finished := <-last
	require.True(b, finished, "the watch ended")
	for name, d := range processes {
		b.ReportMetric(cpuSeconds(b, d)-before[name], name+"-cpu-s")
	}
	rate = count / ended.Sub(began).Seconds()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(rate, "gangs/s")
	return rate
}

// writeAsBerthWould writes each gang's plan and pins in the background, with as many writes under way as Berth has at the most. It writes no Events.
func writeAsBerthWould(p *plane, gangs [][]*corev1.Pod) *daemon {
	const pin = `"spec": {"schedulingGates": [], "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution":
		{"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["b0-r0-h0"]}]}]}}}}`
	patch := func(pod *corev1.Pod, plan objects.Plan, more string) {
		body := fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}%s}`, objects.PlanAnnotation, plan.Annotation(), more)
		_, err := p.CoreV1().Pods(pod.Namespace).Patch(context.Background(), pod.Name, types.MergePatchType, []byte(body), metav1.PatchOptions{})
		assert.NoError(p.t, err)
	}
	var writers sync.WaitGroup
	p.t.Cleanup(writers.Wait)
	for share := range slices.Chunk(gangs, len(gangs)/64+1) {
		writers.Go(func() {
			for _, pods := range share {
				plan := objects.Plan{Size: len(pods), Seats: map[types.UID]objects.Seat{}}
				for slot, pod := range pods {
					plan.Seats[pod.UID] = objects.Seat{Node: "b0-r0-h0", Slot: slot}
				}
				patch(pods[0], plan, "")
				for _, pod := range pods {
					patch(pod, plan.Only(pod.UID), ", "+pin)
				}
			}
		})
	}
	return nil
}
