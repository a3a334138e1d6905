package gang

import (
	"context"
	"slices"
	"sync"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	typedpolicyv1 "k8s.io/client-go/kubernetes/typed/policy/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-scheduler/berth/internal/kube/mirror"
)

// budgets follows the cluster's disruption budgets, so that the queue doesn't choose a victim that cannot be evicted whole.
// It begins only when a queue preempts, so an installation without preemption needs no right to read them.
type budgets struct {
	store    cache.Indexer
	informer cache.Controller
	synced   bool
	watching sync.WaitGroup

	mu      sync.Mutex
	changed map[string]bool // by namespace
}

const allNamespaces = metav1.NamespaceAll

func (b *budgets) watch(ctx context.Context, client typedpolicyv1.PolicyV1Interface) {
	if b.informer != nil {
		return
	}
	note := func(budget any) {
		name, _ := cache.DeletionHandlingObjectToName(budget) // it is always a budget
		b.note(name.Namespace)
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client.RESTClient(), "poddisruptionbudgets", allNamespaces, fields.Everything()),
		ObjectType:    new(policyv1.PodDisruptionBudget),
		Indexers:      cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: note, DeleteFunc: note, UpdateFunc: func(_, after any) { note(after) }},
	})
	b.store, _ = store.(cache.Indexer)
	b.informer = informer
	b.watching.Go(func() { informer.RunWithContext(ctx) })
}

func (b *budgets) note(namespace string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.changed == nil {
		b.changed = map[string]bool{}
	}
	b.changed[namespace] = true
}

// takeChanged returns the namespaces for which allow may have a new answer. One may be allNamespaces.
func (b *budgets) takeChanged() (changed map[string]bool) {
	if !b.synced && b.informer != nil && b.informer.HasSynced() {
		b.synced = true
		b.note(allNamespaces)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	changed, b.changed = b.changed, nil
	return changed
}

// allow reports whether all of some pods may be evicted. It says no until the budgets have been read.
func (b *budgets) allow(namespace string, pods []mirror.GroupPod) bool {
	return b.synced && !slices.ContainsFunc(b.in(namespace), func(budget *policyv1.PodDisruptionBudget) bool { return forbids(budget, pods) })
}

func (b *budgets) in(namespace string) (all []*policyv1.PodDisruptionBudget) {
	if !b.synced {
		return nil
	}
	items, _ := b.store.ByIndex(cache.NamespaceIndex, namespace) // the index exists
	for _, item := range items {
		budget, _ := item.(*policyv1.PodDisruptionBudget)
		all = append(all, budget)
	}
	return all
}

func forbids(budget *policyv1.PodDisruptionBudget, pods []mirror.GroupPod) bool {
	return covered(budget, pods) > max(budget.Status.DisruptionsAllowed, 0)
}

// covered counts each bound pod against the budget, ready or not, because it may be ready by the time of its eviction.
func covered(budget *policyv1.PodDisruptionBudget, pods []mirror.GroupPod) (count int32) {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	for _, p := range pods {
		if err == nil && !isUnbound(p) && selector.Matches(labels.Set(p.Labels)) {
			count++
		}
	}
	return count
}
