// Package events tells a pod's owner, through Kubernetes Events, why it waits.
package events

import (
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// A Reason is the kind of an Event.
type Reason string

// The reasons. All but the first two are warnings.
const (
	GroupIncomplete Reason = "GroupIncomplete"
	GroupPlaced     Reason = "GroupPlaced"
	GroupDoesNotFit Reason = "GroupDoesNotFit"
	GroupRefused    Reason = "GroupRefused"
	GroupFailed     Reason = "GroupFailed"
	GroupEvicted    Reason = "GroupEvicted"
	GroupPreempted  Reason = "GroupPreempted"
	GroupDegraded   Reason = "GroupDegraded"
	BadAnnotation   Reason = "BadAnnotation"
)

const (
	// repeatAfter is well within the hour that the API server keeps an Event.
	repeatAfter = 10 * time.Minute
	// maxPods keeps a large group from flooding the API server.
	maxPods = 16
	// Routine Events are kept to this rate, so that they cannot crowd out of the recorder's buffer those that tell of an eviction.
	routinePerSecond, routineBurst = 50, 500
)

// A Recorder writes Events in the background, and doesn't repeat itself.
type Recorder struct {
	broadcaster record.EventBroadcaster
	recorder    record.EventRecorder
	said        *cache.Expiring
	routine     *rate.Limiter
}

// New returns a recorder, to be closed.
func New(client typedcorev1.EventsGetter) *Recorder {
	// By default an object has one allowance, which changing counts would use up before an eviction is told.
	byReason := func(e *corev1.Event) string { return string(e.InvolvedObject.UID) + e.Reason }
	b := record.NewBroadcaster(record.WithCorrelatorOptions(record.CorrelatorOptions{SpamKeyFunc: byReason, QPS: 1.0 / 30}))
	b.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.Events("")})
	return &Recorder{b, b.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "berth"}), cache.NewExpiring(), rate.NewLimiter(routinePerSecond, routineBurst)}
}

// Close drops the Events that are not yet written.
func (r *Recorder) Close() { r.broadcaster.Shutdown() }

// HasTimeFor reports whether a routine Event for some pods can be written soon. Only telling it uses that time up.
func (r *Recorder) HasTimeFor(pods int) bool { return r.routine.Tokens() > float64(min(pods, maxPods)) }

// Tell gives an Event to the first of some pods, and to the controllers of all.
func (r *Recorder) Tell(reason Reason, message string, pods ...*corev1.Pod) {
	owners := map[types.UID]bool{"": true}
	for i, pod := range pods {
		if i < maxPods {
			r.tell(&corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}, reason, message)
		}
		if owner := objects.Owner(pod); !owners[owner.UID] && len(owners) <= maxPods {
			owners[owner.UID] = true
			r.tell(&corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name, UID: owner.UID}, reason, message)
		}
	}
}

func (r *Recorder) tell(object *corev1.ObjectReference, reason Reason, message string) {
	key := struct {
		uid     types.UID
		message string
	}{object.UID, message}
	if reason == GroupDoesNotFit { // a position may come back, and the last Event must have the present one
		key.message = ""
	}
	if said, _ := r.said.Get(key); said == message {
		return
	}
	r.said.Set(key, message, repeatAfter)
	r.routine.Allow()
	kind := corev1.EventTypeWarning
	if reason == GroupIncomplete || reason == GroupPlaced {
		kind = corev1.EventTypeNormal
	}
	r.recorder.Event(object, kind, string(reason), message)
}
