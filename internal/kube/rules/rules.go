// Package rules models the checks that kube-scheduler makes before it binds a pod. A pin cannot be undone,
// so a gang must pass them all before it is pinned, whatever its profile says.
//
// The checks are native filters that read their own keys of a request's spec. So they also hold
// when the queue asks what would fit without some victims, or once some work has ended.
package rules

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/sdk"
)

// The keys of a request's spec, which also name the filters.
const (
	nodesKey    = "kubernetes.nodes"
	onNodeKey   = "kubernetes.on-node"
	inDomainKey = "kubernetes.in-domain"
)

// Filters returns the filters, which need no closing. Limits within a domain have their
// own, because that filter is not pure: it is asked again about all nodes for each one that is picked.
func Filters(ctx context.Context) (filters []*engine.Plugin, err error) {
	manifest := func(key string, class abi.Class) sdk.Manifest {
		return sdk.Manifest{Name: key, Class: class, NeedsSpec: true, SpecKeys: []string{key}}
	}
	for _, definition := range []sdk.Plugin{
		sdk.Define(manifest(nodesKey, sdk.Pure), func() *nodeFilter { return new(nodeFilter) }),
		sdk.Define(manifest(onNodeKey, sdk.Pure), func() *limitFilter { return &limitFilter{key: onNodeKey} }),
		sdk.Define(manifest(inDomainKey, sdk.Stateless), func() *limitFilter { return &limitFilter{key: inDomainKey} }),
	} {
		filter, err := engine.NewPlugin(ctx, definition.Manifest.Name, definition, nil)
		if err != nil {
			return nil, err
		}
		filters = append(filters, filter)
	}
	return filters, nil
}

// Without returns a copy of a spec without the keys of the filters.
func Without(spec map[string]json.RawMessage) map[string]json.RawMessage {
	rest := maps.Clone(spec)
	maps.DeleteFunc(rest, func(key string, _ json.RawMessage) bool {
		return key == nodesKey || key == onNodeKey || key == inDomainKey
	})
	return rest
}

// Unmodelled names something for which kube-scheduler could refuse a node that Berth has chosen, or returns "".
func Unmodelled(spec *corev1.PodSpec) string {
	mayBeZonal := func(v corev1.Volume) bool {
		return v.AWSElasticBlockStore != nil || v.GCEPersistentDisk != nil || v.AzureDisk != nil || v.Cinder != nil || v.ISCSI != nil || v.RBD != nil
	}
	switch a := spec.Affinity; {
	case a != nil && a.PodAffinity != nil && len(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0:
		return "a required pod affinity"
	case len(spec.ResourceClaims) > 0:
		return "a device claim"
	case slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Ephemeral != nil }):
		return "an ephemeral volume claim"
	case slices.ContainsFunc(spec.Volumes, mayBeZonal):
		return "a disk that it names without a claim"
	}
	return ""
}
