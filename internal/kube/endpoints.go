package kube

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/gateway/discovery"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// podSource finds model servers among the ready pods of a namespace.
type podSource struct {
	connection          *Connection
	namespace, selector string
	port                int
}

// Endpoints returns the source for a [[gateway.endpoints]] that has a selector.
// Without a connection it only checks that.
func (c *Connection) Endpoints(e berth.EndpointsConfig) (discovery.Source, error) {
	if _, err := labels.Parse(e.Selector); err != nil {
		return nil, fmt.Errorf(`selector is %q; want one such as "app=vllm": %w`, e.Selector, err)
	}
	if e.Port < 1 || e.Port > 65535 {
		return nil, fmt.Errorf("port is %d; with a selector, want the port that the pods serve on", e.Port)
	}
	return podSource{c, e.Namespace, e.Selector, e.Port}, nil
}

// Watch implements [discovery.Source]. While the API server is away the last answer stands.
func (s podSource) Watch(ctx context.Context, report func([]discovery.Endpoint)) {
	const patience = 5 * time.Second
	changed := make(chan struct{}, 1)
	note := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewFilteredListWatchFromClient(s.connection.pods.RESTClient(), "pods", cmp.Or(s.namespace, s.connection.namespace),
			func(o *metav1.ListOptions) { o.LabelSelector = s.selector }),
		ObjectType: new(corev1.Pod),
		Handler:    cache.ResourceEventHandlerFuncs{AddFunc: note, DeleteFunc: note, UpdateFunc: func(_, after any) { note(after) }},
	})
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { informer.RunWithContext(ctx) })
	first, cancel := context.WithTimeout(ctx, patience)
	cache.WaitForCacheSync(first.Done(), informer.HasSynced)
	cancel()
	for {
		var found []discovery.Endpoint
		for _, item := range store.List() {
			if pod, _ := item.(*corev1.Pod); serves(pod) {
				found = append(found, discovery.Endpoint{Address: net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(s.port)), Labels: pod.Labels})
			}
		}
		report(found)
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
	}
}

func serves(pod *corev1.Pod) bool {
	return objects.Live(pod) && pod.Status.PodIP != "" && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
