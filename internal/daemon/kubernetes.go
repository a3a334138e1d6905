package daemon

import (
	"context"
	"errors"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/guard"
	"github.com/berth-scheduler/berth/internal/kube"
)

// kubernetes holds the connection to the cluster, and the other parts that the [kubernetes]
// table configures. Nothing runs until startKubernetes is called.
type kubernetes struct {
	config     *berth.KubernetesConfig
	connection *kube.Connection
	// These are nil if only the gateway uses the connection.
	access  *guard.Access
	cluster *kube.Cluster
	// webhookAccess is nil if the webhook is off.
	webhookAccess *guard.Access
}

// newKubernetes returns nil without a [kubernetes] table. If checking is true, the
// configuration is only being validated, possibly outside the cluster. It then doesn't look
// for the pod's service account.
func newKubernetes(path string, config berth.Config, checking bool, logger hclog.Logger) (_ *kubernetes, err error) {
	c := config.Kubernetes
	if c == nil {
		return nil, nil
	}
	k := &kubernetes{config: c}
	err = kube.Check(*c)
	if err == nil && (!checking || c.Kubeconfig != "") {
		k.connection, err = kube.Connect(*c, logger)
	}
	if err == nil && !c.GatewayOnly {
		k.access, err = guard.NewAccess(guard.Settings{Listen: c.Listen, TLSCert: c.TLSCert, TLSKey: c.TLSKey, ClientCA: c.ClientCA, Insecure: c.Insecure, Tokenless: true})
		if config.Server.Candidates != "" {
			err = errors.Join(err, errors.New("the candidates are the cluster's nodes; remove server.candidates"))
		}
		if config.Server.DecisionLog != "" {
			err = errors.Join(err, errors.New("kube-scheduler makes the decisions, so there are none to record; remove server.decision_log"))
		}
	}
	if err == nil {
		k.webhookAccess, err = newWebhookAccess(c)
	}
	return k, inTable(path, "kubernetes", err)
}

// holdsState reports whether the candidates and reservations come from Kubernetes instead of
// the daemon's own store. It may be called on nil.
func (k *kubernetes) holdsState() bool { return k != nil && k.access != nil }

func (d *Daemon) startKubernetes(ctx context.Context, config berth.Config) (err error) {
	k := d.kubernetes
	if warning := k.access.Warning(); warning != "" {
		d.logger.Warn(warning, "address", k.config.Listen)
	}
	if k.cluster, err = kube.NewCluster(ctx, k.connection, d.scheduler, config, d.logger); err != nil {
		return err
	}
	d.closers = append(d.closers, k.cluster.Close, d.metrics.WatchQueue(k.cluster.Queue()))
	d.metrics.WatchCluster(k.cluster.State)
	handler := k.cluster.Extender(k.access, d.metrics.Observer().Decided, func(verb string, status int) { d.metrics.Responded("extender "+verb, status) })
	return d.listen(ctx, "kubernetes.listen", k.config.Listen, httpService(d.newHTTPServer(handler, k.access, d.settings.ReadTimeout)))
}
