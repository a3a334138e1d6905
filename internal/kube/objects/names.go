// Package objects translates between Kubernetes' objects and Berth's: a node to a
// candidate, a pod to a request, and a gang's plan to and from an annotation.
package objects

// What users and Berth write on pods and nodes. docs/kubernetes.md explains each.
const (
	prefix = "berth.io/"

	Gate       = prefix + "gang"
	GroupLabel = prefix + "group"
	QueueLabel = prefix + "queue"
	RoleLabel  = prefix + "role"

	PlanAnnotation     = prefix + "plan"
	PromiseAnnotation  = prefix + "promise"
	SizeAnnotation     = prefix + "group-size"
	EstimateAnnotation = prefix + "estimate"
	TopologyAnnotation = prefix + "topology"
	ProfileAnnotation  = prefix + "profile"
	SpecAnnotation     = prefix + "spec"
	metricPrefix       = prefix + "metric."

	namespaceLabel = prefix + "namespace"
)

var (
	usersAnnotations  = []string{ProfileAnnotation, SpecAnnotation, SizeAnnotation, TopologyAnnotation, EstimateAnnotation}
	berthsAnnotations = []string{PlanAnnotation, PromiseAnnotation}
)
