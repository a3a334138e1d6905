package extender

import (
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/internal/kube/mirror"
)

// recent keeps what the last filter found, as kube-scheduler asks next for the scores of just those nodes.
type recent struct{ last atomic.Pointer[filtered] }

type filtered struct {
	pod      types.UID
	version  string
	at       time.Time
	nodes    []string
	outcomes []mirror.Outcome
}

func (r *recent) keep(pod *corev1.Pod, nodes []string, outcomes []mirror.Outcome) {
	if pod.UID != "" && pod.ResourceVersion != "" {
		r.last.Store(&filtered{pod.UID, pod.ResourceVersion, time.Now(), nodes, outcomes})
	}
}

// take returns nil unless this is the second half of that scheduling cycle.
func (r *recent) take(pod *corev1.Pod, nodes []string) []mirror.Outcome {
	const cycle = 100 * time.Millisecond
	f := r.last.Swap(nil)
	if f == nil || f.pod != pod.UID || f.version != pod.ResourceVersion || time.Since(f.at) > cycle || !slices.Equal(f.nodes, nodes) {
		return nil
	}
	return f.outcomes
}
