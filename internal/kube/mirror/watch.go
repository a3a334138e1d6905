package mirror

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// Run follows the cluster until the context ends. The client is that of the core API group.
// No pod is taken to need the ignored resources.
func (m *Mirror) Run(ctx context.Context, client cache.Getter, ignored []string) {
	trim := func(pod *corev1.Pod) *corev1.Pod {
		objects.Ignore(pod, ignored)
		return objects.TrimPod(pod)
	}
	nodes := inform(client, "nodes", new(corev1.Node), objects.TrimNode, m.PutNode, m.RemoveNode)
	pods := inform(client, "pods", new(corev1.Pod), trim, m.PutPod, m.RemovePod)
	var running sync.WaitGroup
	running.Go(func() { nodes.RunWithContext(ctx) })
	running.Go(func() { pods.RunWithContext(ctx) })
	if cache.WaitForCacheSync(ctx.Done(), nodes.HasSynced, pods.HasSynced) {
		m.synced.Store(true)
		m.logger.Info("the cluster has been read")
	}
	running.Wait()
}

type object interface {
	runtime.Object
	metav1.Object
}

func inform[T object](client cache.Getter, resource string, kind T, trim func(T) T, put, remove func(T)) cache.Controller {
	typed := func(value any) T {
		if missed, ok := value.(cache.DeletedFinalStateUnknown); ok {
			value = missed.Obj
		}
		o, _ := value.(T)
		return o
	}
	_, controller := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, resource, metav1.NamespaceAll, fields.Everything()),
		ObjectType:    kind,
		Transform:     func(value any) (any, error) { return trim(typed(value)), nil },
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(value any) { put(typed(value)) },
			DeleteFunc: func(value any) { remove(typed(value)) },
			UpdateFunc: func(before, after any) {
				if typed(before).GetUID() != typed(after).GetUID() { // made anew while the watch was down
					remove(typed(before))
				}
				put(typed(after))
			},
		},
	})
	return controller
}
