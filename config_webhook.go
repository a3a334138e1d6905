package berth

import (
	"cmp"
	"errors"
)

// readWebhook reads the keys of [kubernetes] that docs/kubernetes-webhook.md explains.
func readWebhook(t *table, k *KubernetesConfig) {
	k.WebhookListen, k.WebhookSchedulerName = t.text("webhook_listen"), t.text("webhook_scheduler_name")
	if k.WebhookListen == "" {
		if k.WebhookSchedulerName != "" {
			t.found.add(t.keyOf("webhook_scheduler_name"), errors.New("it has no effect while the webhook is off; set webhook_listen, or remove it"))
		}
		return
	}
	k.WebhookSchedulerName = cmp.Or(k.WebhookSchedulerName, "berth")
	if k.TLSCert == "" || k.TLSKey == "" {
		t.found.add(t.keyOf("webhook_listen"), errors.New("the API server calls a webhook only over TLS; set tls_cert and tls_key in this table"))
	}
}
