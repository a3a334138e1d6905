package gang

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/berth-scheduler/berth/internal/kube/objects"
	"github.com/berth-scheduler/berth/internal/kube/rules"
)

// lookups reads the objects that only a few gangs need, and so are not worth a watch.
// It reads them in the background, so that a gang with thousands of claims holds up no other.
type lookups struct {
	ctx     context.Context
	client  typedcorev1.CoreV1Interface
	answers *cache.Expiring
	slots   chan struct{}
	running sync.WaitGroup
}

var errNotReadYet = errors.New("it has not been read yet")

func newLookups(ctx context.Context, client typedcorev1.CoreV1Interface) *lookups {
	const readsAtOnce = 4
	return &lookups{ctx: ctx, client: client, answers: cache.NewExpiring(), slots: make(chan struct{}, readsAtOnce)}
}

type answer[T any] struct {
	value T
	err   error
	// staleAt is zero while it is being read again.
	staleAt time.Time
}

// lookUp returns the last answer under a key, and has it read again if it is stale. An answer that is an error goes stale sooner.
// A read that gets no answer from the API server leaves a good one as it is.
func lookUp[T any](l *lookups, key string, goodFor time.Duration, read func(context.Context) (T, error)) (T, error) {
	const timeout, errorGoodFor, keptFor = 10 * time.Second, 3 * time.Second, 10 * time.Minute
	cached, known := l.answers.Get(key)
	last, _ := cached.(answer[T])
	if known && (last.staleAt.IsZero() || time.Now().Before(last.staleAt)) {
		return last.value, last.err
	}
	if !known {
		last.err = errNotReadYet
	}
	l.answers.Set(key, answer[T]{value: last.value, err: last.err}, keptFor)
	l.running.Go(func() {
		l.slots <- struct{}{}
		defer func() { <-l.slots }()
		ctx, cancel := context.WithTimeout(l.ctx, timeout)
		defer cancel()
		value, err := read(ctx)
		next := answer[T]{value, err, time.Now().Add(goodFor)}
		if err != nil {
			next.staleAt = time.Now().Add(errorGoodFor)
		}
		if _, unanswered := errors.AsType[unansweredError](err); unanswered && last.err == nil {
			next.value, next.err = last.value, nil
		}
		l.answers.Set(key, next, keptFor)
	})
	return last.value, last.err
}

// An unansweredError says nothing about the object that was asked for.
type unansweredError struct{ error }

func unlessNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return err
	}
	return unansweredError{err}
}

// askForVolumes starts reading the claims of all members at once. The checks stop at the first one that is not read yet.
func (l *lookups) askForVolumes(members []objects.Member) {
	for _, m := range members {
		for i := range m.Spec.Volumes {
			if claim := m.Spec.Volumes[i].PersistentVolumeClaim; claim != nil {
				_, _ = l.volumeOf(m.Namespace)(claim.ClaimName)
			}
		}
	}
}

// volumeOf returns a function that looks up the claims of a namespace.
func (l *lookups) volumeOf(namespace string) func(claim string) (rules.Volume, error) {
	const goodFor = 2 * time.Minute // a bound claim keeps its volume, but it may be deleted and made anew
	return func(claim string) (rules.Volume, error) {
		return lookUp(l, "claim "+namespace+"/"+claim, goodFor, func(ctx context.Context) (rules.Volume, error) { return l.readVolume(ctx, namespace, claim) })
	}
}

func (l *lookups) readVolume(ctx context.Context, namespace, name string) (rules.Volume, error) {
	claim, err := l.client.PersistentVolumeClaims(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return rules.Volume{}, unlessNotFound(err)
	}
	if err := rules.CheckClaim(claim); err != nil {
		return rules.Volume{}, err
	}
	volume, err := l.client.PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if err != nil {
		return rules.Volume{}, unlessNotFound(err)
	}
	return rules.VolumeOf(volume), nil
}

// fullQuota names a ResourceQuota that has no room for another pod like one, or returns "".
func (l *lookups) fullQuota(like *corev1.Pod) string {
	list, err := lookUp(l, "quotas "+like.Namespace, 5*time.Second, func(ctx context.Context) (*corev1.ResourceQuotaList, error) {
		return l.client.ResourceQuotas(like.Namespace).List(ctx, metav1.ListOptions{})
	})
	if err != nil { // the Event can do without the cause
		return ""
	}
	quotas := list.Items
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
		after.Add(need)
		if !need.IsZero() && after.Cmp(quota.Status.Hard[name]) > 0 {
			return name
		}
	}
	return ""
}
