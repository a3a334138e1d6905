package daemon

import (
	"context"
	"fmt"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/guard"
	"github.com/berth-scheduler/berth/internal/kube/webhook"
)

// newWebhookAccess returns nil if the webhook is off. The webhook has the extender's
// certificate, but lets in any client: by default, the API server has no certificate to show.
func newWebhookAccess(c *berth.KubernetesConfig) (*guard.Access, error) {
	if c.WebhookListen == "" {
		return nil, nil
	}
	access, err := guard.NewAccess(guard.Settings{Listen: c.WebhookListen, TLSCert: c.TLSCert, TLSKey: c.TLSKey, Insecure: true})
	if err != nil {
		return nil, fmt.Errorf("webhook_listen: %w", err)
	}
	return access, nil
}

func (d *Daemon) startWebhook(ctx context.Context) error {
	k := d.kubernetes
	if k.webhookAccess == nil {
		return nil
	}
	hook := &webhook.Webhook{
		SchedulerName: k.config.WebhookSchedulerName, Access: k.webhookAccess, Logger: d.logger,
		Responded: func(status int) { d.metrics.Responded("webhook", status) },
	}
	server := d.newHTTPServer(hook.Handler(), k.webhookAccess, d.settings.ReadTimeout)
	return d.listen(ctx, "kubernetes.webhook_listen", k.config.WebhookListen, httpService(server))
}
