package rules

import (
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	volumehelper "k8s.io/component-helpers/storage/volume"
)

// A Volume says which nodes can mount a persistent volume.
type Volume struct {
	Affinity *corev1.NodeSelector `json:"affinity,omitempty"`
	// Zones has, by the label that the volume has, its zones or its regions.
	Zones map[string][]string `json:"zones,omitempty"`
}

var (
	zoneLabels = []string{corev1.LabelTopologyZone, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion}
	// newerLabel stands in for a beta label that a node lacks.
	newerLabel = map[string]string{corev1.LabelFailureDomainBetaZone: corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaRegion: corev1.LabelTopologyRegion}
)

// CheckClaim says why a gang cannot be placed with a claim, if it cannot. A claim
// that only names its volume is not bound yet, and kube-scheduler would leave its pod pending.
func CheckClaim(claim *corev1.PersistentVolumeClaim) error {
	switch {
	case claim.DeletionTimestamp != nil || claim.Status.Phase == corev1.ClaimLost:
		return errors.New("it is being deleted, or has lost its volume")
	case claim.Spec.VolumeName == "" || !metav1.HasAnnotation(claim.ObjectMeta, volumehelper.AnnBindCompleted):
		return errors.New("it is not bound, and the group waits until it is; a claim that waits for its first consumer never will be")
	case slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod):
		return errors.New("it is ReadWriteOncePod, which Berth doesn't model for gangs")
	}
	return nil
}

// VolumeOf returns where a volume can be mounted.
func VolumeOf(volume *corev1.PersistentVolume) Volume {
	v := Volume{Zones: map[string][]string{}}
	if volume.Spec.NodeAffinity != nil {
		v.Affinity = volume.Spec.NodeAffinity.Required
	}
	for _, label := range zoneLabels {
		if zones := volume.Labels[label]; zones != "" {
			v.Zones[label] = strings.Split(zones, "__")
		}
	}
	return v
}

// IsZonal is false for a volume that every node can mount.
func (v Volume) IsZonal() bool { return v.Affinity != nil || len(v.Zones) > 0 }

func (v Volume) reachedFrom() func(*corev1.Node) bool {
	if v.Affinity == nil {
		return v.isInZoneOf
	}
	affinity := nodeaffinity.NewLazyErrorNodeSelector(v.Affinity)
	return func(node *corev1.Node) bool {
		matches, _ := affinity.Match(node)
		return matches && v.isInZoneOf(node)
	}
}

// isInZoneOf passes a node that is in no zone at all, as kube-scheduler does.
func (v Volume) isInZoneOf(node *corev1.Node) bool {
	if !slices.ContainsFunc(zoneLabels, func(label string) bool { return metav1.HasLabel(node.ObjectMeta, label) }) {
		return true
	}
	for label, zones := range v.Zones {
		zone, labelled := node.Labels[label]
		if !labelled {
			zone = node.Labels[newerLabel[label]]
		}
		if !slices.Contains(zones, zone) {
			return false
		}
	}
	return true
}
