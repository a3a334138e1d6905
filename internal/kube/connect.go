package kube

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/go-logr/logr/funcr"
	"github.com/hashicorp/go-hclog"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	policyv1 "k8s.io/client-go/kubernetes/typed/policy/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/berth-scheduler/berth"
)

// A Connection is the way to an API server. Making one sends nothing.
type Connection struct {
	config    berth.KubernetesConfig
	namespace string
	// Each client has its own rate limit, so that pinning a large group delays neither the Lease nor Events.
	pods, events *corev1.CoreV1Client
	policy       *policyv1.PolicyV1Client
	lease        *coordinationv1.CoordinationV1Client
}

// Check reports what the API server would refuse of the settings, or what would have no effect.
func Check(c berth.KubernetesConfig) (err error) {
	if faults := validation.IsDNS1123Label(c.Namespace); c.Namespace != "" && len(faults) > 0 {
		err = fmt.Errorf("namespace is %q: %s", c.Namespace, faults[0])
	}
	if faults := validation.IsDNS1123Subdomain(c.Lease); c.Lease != "" && len(faults) > 0 {
		err = errors.Join(err, fmt.Errorf("lease is %q: %s", c.Lease, faults[0]))
	}
	for _, name := range *cmp.Or(c.IgnoredResources, new([]string)) {
		if !strings.Contains(name, "/") { // kube-scheduler ignores only these too
			err = errors.Join(err, fmt.Errorf(`ignored_resources has %q; want the name of an extended resource, such as "nvidia.com/gpumem"`, name))
		}
	}
	if c.Context != "" && c.Kubeconfig == "" {
		err = errors.Join(err, errors.New("context needs kubeconfig"))
	}
	return err
}

// Connect reads the kubeconfig, or else the pod's service account. It never
// falls back on the user's own kubeconfig, which may be for another cluster.
func Connect(c berth.KubernetesConfig, logger hclog.Logger) (*Connection, error) {
	klog.SetLogger(funcr.NewJSON(func(object string) {
		var line struct{ Msg, Error, Err string }
		_ = json.Unmarshal([]byte(object), &line) // what is not a text is left out
		if failure := cmp.Or(line.Error, line.Err); failure != "" {
			logger.Warn("client-go: "+line.Msg, "error", failure)
		} else {
			logger.Debug("client-go: " + line.Msg)
		}
	}, funcr.Options{}))

	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
		&clientcmd.ClientConfigLoadingRules{ExplicitPath: c.Kubeconfig}, &clientcmd.ConfigOverrides{CurrentContext: c.Context})
	if c.Kubeconfig == "" && os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		return nil, errors.New("this is not a pod of a cluster; set kubeconfig")
	}
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		err = errors.New("it names no cluster, or the pod has no service account token")
	}
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	own, _, err := loader.Namespace()
	config.QPS, config.Burst, config.UserAgent = float32(c.QPS), c.QPS, "berth"
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON
	connection := &Connection{config: c, namespace: cmp.Or(c.Namespace, own)}
	var podsErr, eventsErr, policyErr, leaseErr error
	connection.pods, podsErr = corev1.NewForConfig(config)
	connection.events, eventsErr = corev1.NewForConfig(config)
	connection.policy, policyErr = policyv1.NewForConfig(config)
	connection.lease, leaseErr = coordinationv1.NewForConfig(config)
	return connection, cmp.Or(err, podsErr, eventsErr, policyErr, leaseErr)
}
