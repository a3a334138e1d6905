package gang

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/kube/objects"
	"github.com/berth-scheduler/berth/internal/network"
)

// settings are what the controller needs of one configuration.
type settings struct {
	// levels has the labels of each profile's topology, widest first.
	levels map[string][]string
	// queues has, by namespace, the sorted queues that list it.
	queues map[string][]string
	// hasOpenQueue is set if a namespace that no queue lists may use the default queue.
	hasOpenQueue bool
	preempts     bool
	// counted has, by resource, a queue whose quota or limit names it.
	counted map[string]string
	// vetted has the specs that the plugins have accepted.
	vetted *cache.Expiring
}

func newSettings(config berth.Config) *settings {
	s := &settings{levels: map[string][]string{}, queues: map[string][]string{}, counted: map[string]string{}, vetted: cache.NewExpiring()}
	s.hasOpenQueue = len(config.Queues[engine.DefaultQueue].Namespaces) == 0
	for name, p := range config.Profiles {
		s.levels[name] = network.Levels(cmp.Or(p.Picker, new(berth.Entry)).Config)
	}
	for _, name := range slices.Sorted(maps.Keys(config.Queues)) {
		q := config.Queues[name]
		s.preempts, s.hasOpenQueue = s.preempts || len(q.Preempt) > 0, s.hasOpenQueue && q.Parent != engine.DefaultQueue
		for _, amounts := range []berth.Resources{q.Quota, q.Limit} {
			for resource := range amounts {
				s.counted[resource] = name
			}
		}
		for _, namespace := range q.Namespaces {
			s.queues[namespace] = slices.Compact(append(s.queues[namespace], name))
		}
	}
	return s
}

// queueOf returns the queue that a pod's label names, or else that of its namespace.
func (s *settings) queueOf(pod *corev1.Pod) (string, error) {
	allowed, asked := s.queues[pod.Namespace], pod.Labels[objects.QueueLabel]
	if allowed == nil && s.hasOpenQueue {
		allowed = []string{engine.DefaultQueue}
	}
	switch {
	case allowed == nil:
		return "", fmt.Errorf("no queue lists the namespace %s; ask for it to be added to one", pod.Namespace)
	case slices.Contains(allowed, asked):
		return asked, nil
	case asked != "":
		return "", fmt.Errorf("the label %s is %q, but the namespace %s can use only: %s", objects.QueueLabel, asked, pod.Namespace, strings.Join(allowed, ", "))
	case len(allowed) == 1:
		return allowed[0], nil
	case slices.Contains(allowed, pod.Namespace):
		return pod.Namespace, nil
	}
	return "", fmt.Errorf("the namespace %s has several queues; name one in the label %s: %s", pod.Namespace, objects.QueueLabel, strings.Join(allowed, ", "))
}

// warnOfUnknownResources is for the operator who has written gpu for nvidia.com/gpu.
func (c *Controller) warnOfUnknownResources() {
	unknown := maps.Clone(c.settings.counted)
	for _, node := range c.fleet.nodes {
		for resource := range node.Status.Allocatable {
			delete(unknown, string(resource))
		}
	}
	for resource, queue := range unknown {
		c.Logger.Warn("a quota or a limit has no effect for now, as no node has its resource", "queue", queue, "resource", resource)
	}
}
