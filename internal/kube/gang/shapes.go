package gang

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"

	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// checkShapes refuses members that differ from each other, or need something that Berth doesn't model.
func checkShapes(members []objects.Member, checkClaim func(types.NamespacedName) error) error {
	for _, m := range members {
		if what := difference(members[0], m); what != "" {
			return fmt.Errorf("the pods %s and %s differ in their %s; a group's pods must be alike", members[0].Name, m.Name, what)
		}
		what := unmodelled(&m.Spec)
		for _, volume := range m.Spec.Volumes {
			if claim := volume.PersistentVolumeClaim; claim != nil && what == "" {
				if err := checkClaim(types.NamespacedName{Namespace: m.Namespace, Name: claim.ClaimName}); err != nil {
					return fmt.Errorf("the pod %s has the volume claim %s: %w", m.Name, claim.ClaimName, err)
				}
			}
		}
		if what != "" {
			return fmt.Errorf("the pod %s has %s, which Berth doesn't model for gangs", m.Name, what)
		}
	}
	return nil
}

// difference names the first thing in which two members differ, or returns "".
func difference(a, b objects.Member) string {
	switch {
	case a.Size != b.Size:
		return "group size"
	case a.Request.Profile != b.Request.Profile:
		return "profile"
	case a.Topology != b.Topology:
		return "topology"
	case !maps.Equal(a.Request.Demand, b.Request.Demand):
		return "resource requests"
	case schedulinghelper.PodPriority(a.Pod) != schedulinghelper.PodPriority(b.Pod):
		return "priority"
	case !reflect.DeepEqual(requiredTerms(a.Pod), requiredTerms(b.Pod)) || !reflect.DeepEqual(a.Spec.Tolerations, b.Spec.Tolerations):
		return "node affinity or tolerations"
	}
	for _, m := range []objects.Member{a, b} {
		for _, key := range slices.Sorted(maps.Keys(m.Request.Spec)) {
			if key != objects.TopologyKey && !slices.Equal(a.Request.Spec[key], b.Request.Spec[key]) {
				return key
			}
		}
	}
	return ""
}

func requiredTerms(pod *corev1.Pod) []corev1.NodeSelectorTerm {
	if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		return a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	}
	return nil
}

// unmodelled names something for which kube-scheduler could refuse a node that Berth has chosen.
func unmodelled(spec *corev1.PodSpec) string {
	hasHostPort := func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.HostPort != 0 })
	}
	zonal := func(v corev1.Volume) bool {
		return v.Ephemeral != nil || v.AWSElasticBlockStore != nil || v.GCEPersistentDisk != nil || v.AzureDisk != nil || v.Cinder != nil || v.ISCSI != nil || v.RBD != nil
	}
	switch a := spec.Affinity; {
	case slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), hasHostPort):
		return "a host port"
	case a != nil && a.PodAffinity != nil && len(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0:
		return "a required pod affinity"
	case a != nil && a.PodAntiAffinity != nil && len(a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0:
		return "a required pod anti-affinity"
	case slices.ContainsFunc(spec.TopologySpreadConstraints, func(s corev1.TopologySpreadConstraint) bool { return s.WhenUnsatisfiable == corev1.DoNotSchedule }):
		return "a topology spread constraint"
	case len(spec.ResourceClaims) > 0:
		return "a device claim"
	case slices.ContainsFunc(spec.Volumes, zonal):
		return "a volume that may be zonal"
	}
	return ""
}

// checkClaim accepts a claim only if any node can mount its volume, such as a shared file system.
func (c *Controller) checkClaim(ctx context.Context, name types.NamespacedName) error {
	const cachedFor = 10 * time.Second
	verdict, known := c.checkedClaims.Get(name)
	if !known {
		verdict = c.readClaim(ctx, name)
		c.checkedClaims.Set(name, verdict, cachedFor)
	}
	err, _ := verdict.(error)
	return err
}

func (c *Controller) readClaim(ctx context.Context, name types.NamespacedName) error {
	claim, err := c.Client.PersistentVolumeClaims(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if claim.Spec.VolumeName == "" {
		return errors.New("it is not bound, so its volume may be zonal, which Berth doesn't model for gangs")
	}
	volume, err := c.Client.PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	return checkVolume(claim, volume)
}

func checkVolume(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) error {
	switch {
	case volume.Spec.NodeAffinity != nil || volume.Labels[corev1.LabelTopologyZone]+volume.Labels[corev1.LabelTopologyRegion] != "":
		return errors.New("its volume is zonal, which Berth doesn't model for gangs")
	case slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod):
		return errors.New("it is ReadWriteOncePod, which Berth doesn't model for gangs")
	}
	return nil
}
