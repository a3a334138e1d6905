package berth_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
)

func TestTheWebhooksSettings(t *testing.T) {
	parse := func(keys string) (berth.Config, error) {
		return berth.ParseConfig(strings.NewReader("[profiles.default]\n[kubernetes]\n"+keys), "berth.toml")
	}
	const on = "webhook_listen = ':7072'\ntls_cert = 'tls.crt'\ntls_key = 'tls.key'\n"
	for keys, want := range map[string][2]string{
		"":                                      {"", ""},
		on:                                      {":7072", "berth"},
		on + "webhook_scheduler_name = 'other'": {":7072", "other"},
	} {
		config, err := parse(keys)
		require.NoError(t, err)
		assert.Equal(t, want, [2]string{config.Kubernetes.WebhookListen, config.Kubernetes.WebhookSchedulerName})
	}
	for keys, want := range map[string]string{
		"webhook_listen = ':7072'":                      "kubernetes.webhook_listen: the API server calls a webhook only over TLS",
		"webhook_scheduler_name = 'other'":              "kubernetes.webhook_scheduler_name: it has no effect while the webhook is off",
		"gateway_only = true\nwebhook_listen = ':7072'": "kubernetes.webhook_listen: unknown key",
	} {
		_, err := parse(keys)
		assert.ErrorContains(t, err, want)
	}
}
