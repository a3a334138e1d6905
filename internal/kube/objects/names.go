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
	estimateAnnotation = prefix + "estimate"
	topologyAnnotation = prefix + "topology"
	profileAnnotation  = prefix + "profile"
	specAnnotation     = prefix + "spec"
	metricPrefix       = prefix + "metric."

	namespaceLabel = prefix + "namespace"
)

var (
	usersAnnotations  = []string{profileAnnotation, specAnnotation, SizeAnnotation, topologyAnnotation, estimateAnnotation}
	berthsAnnotations = []string{PlanAnnotation, PromiseAnnotation}
)
