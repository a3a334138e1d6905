package gang

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/berth-scheduler/berth/internal/kube/rules"
)

// lookups reads the objects that only a few gangs need, and so are not worth a watch.
type lookups struct {
	client          typedcorev1.CoreV1Interface
	volumes, quotas *cache.Expiring
}

const (
	lookupTimeout = 5 * time.Second
	// A bound claim keeps its volume. It is read again at all only because it may be deleted and made anew.
	boundFor, unsettledFor = time.Minute, 5 * time.Second
)

func newLookups(client typedcorev1.CoreV1Interface) lookups {
	return lookups{client, cache.NewExpiring(), cache.NewExpiring()}
}

type volumeAnswer struct {
	volume rules.Volume
	err    error
}

// volumeOf returns a function that reads the claims of a namespace.
func (l lookups) volumeOf(ctx context.Context, namespace string) func(claim string) (rules.Volume, error) {
	return func(claim string) (rules.Volume, error) {
		cached, known := l.volumes.Get(namespace + "/" + claim)
		a, _ := cached.(volumeAnswer)
		if known {
			return a.volume, a.err
		}
		keptFor := boundFor
		if a.volume, a.err = l.readVolume(ctx, namespace, claim); a.err != nil {
			keptFor = unsettledFor
		}
		l.volumes.Set(namespace+"/"+claim, a, keptFor)
		return a.volume, a.err
	}
}

func (l lookups) readVolume(ctx context.Context, namespace, name string) (rules.Volume, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	claim, err := l.client.PersistentVolumeClaims(namespace).Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		err = rules.CheckClaim(claim)
	}
	if err != nil {
		return rules.Volume{}, err
	}
	volume, err := l.client.PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if err != nil {
		return rules.Volume{}, err
	}
	return rules.VolumeOf(volume), nil
}

// fullQuota names a ResourceQuota that has no room for another pod like one, or returns "".
func (l lookups) fullQuota(ctx context.Context, like *corev1.Pod) string {
	cached, known := l.quotas.Get(like.Namespace)
	quotas, _ := cached.([]corev1.ResourceQuota)
	if !known {
		ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		if list, err := l.client.ResourceQuotas(like.Namespace).List(ctx, metav1.ListOptions{}); err == nil { // the Event can do without the cause
			quotas = list.Items
		}
		l.quotas.Set(like.Namespace, quotas, unsettledFor)
	}
	for i := range quotas {
		if name := exhausted(&quotas[i], like); name != "" {
			status := quotas[i].Status
			return fmt.Sprintf("the ResourceQuota %s lets no more be created, with %v of its %v %s in use. Gangs that each have a part of a ResourceQuota wait for ever, so limit them with a queue instead",
				quotas[i].Name, new(status.Used[name]), new(status.Hard[name]), name)
		}
	}
	return ""
}

// exhausted names the first resource of a quota that another such pod would pass.
func exhausted(quota *corev1.ResourceQuota, like *corev1.Pod) corev1.ResourceName {
	requests, limits := resourcehelper.PodRequests(like, resourcehelper.PodResourcesOptions{}), resourcehelper.PodLimits(like, resourcehelper.PodResourcesOptions{})
	for _, name := range slices.Sorted(maps.Keys(quota.Status.Hard)) {
		need := requests[corev1.ResourceName(strings.TrimPrefix(string(name), "requests."))]
		if limited, isLimit := strings.CutPrefix(string(name), "limits."); isLimit {
			need = limits[corev1.ResourceName(limited)]
		} else if name == corev1.ResourcePods || name == "count/pods" {
			need = *resource.NewQuantity(1, resource.DecimalSI)
		}
		after := quota.Status.Used[name].DeepCopy()
		if after.Add(need); !need.IsZero() && after.Cmp(quota.Status.Hard[name]) > 0 {
			return name
		}
	}
	return ""
}
