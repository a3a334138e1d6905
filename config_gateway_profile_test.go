package berth_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
)

func gatewayWeights(config berth.Config) map[string]float64 {
	weights := map[string]float64{}
	for _, e := range config.Profiles["gateway"].Scorers {
		weights[strings.TrimPrefix(e.Plugin, "builtin:")] = *e.Weight
	}
	return weights
}

func defaultGatewayWeights(t *testing.T, headers string) map[string]float64 {
	config, err := berth.ParseConfig(strings.NewReader("[gateway]\nheaders = {"+headers+"}"), "berth.toml")
	require.NoError(t, err)
	return gatewayWeights(config)
}

func TestTheGatewayScoresSessionsOnlyIfAHeaderGivesThem(t *testing.T) {
	assert.NotContains(t, defaultGatewayWeights(t, ""), "session-affinity")
	assert.NotContains(t, defaultGatewayWeights(t, "session = 'tenant'"), "session-affinity")
	assert.Contains(t, defaultGatewayWeights(t, "x-team = 'tenant', x-chat = 'session'"), "session-affinity")
}

func TestLoadOutweighsTheGatewaysOtherScorersTogether(t *testing.T) {
	weights, others := defaultGatewayWeights(t, "x-chat = 'session'"), 0.0
	for name, weight := range weights {
		if name != "load-gap" {
			others += weight
		}
	}
	assert.Greater(t, weights["load-gap"], others)
}

func TestTheInferenceExampleHasTheDefaultWeights(t *testing.T) {
	example, err := berth.ReadConfig("examples/inference/berth.toml")
	require.NoError(t, err)
	assert.Equal(t, defaultGatewayWeights(t, "x-session-id = 'session'"), gatewayWeights(example))
}

func TestAShadowOrACanaryAloneLeavesTheGatewayItsDefaultPlugins(t *testing.T) {
	const gateway = "[gateway]\n[[gateway.endpoints]]\naddresses = ['127.0.0.1:1']\n[profiles.next]\n[profiles.gateway]\n"
	for table, want := range map[string]map[string]float64{
		"shadow = 'next'": defaultGatewayWeights(t, ""),
		"canary = { profile = 'next', percent = 5 }": defaultGatewayWeights(t, ""),
		"": {},
	} {
		config, err := berth.ParseConfig(strings.NewReader(gateway+table), "berth.toml")
		require.NoError(t, err)
		assert.Equal(t, want, gatewayWeights(config), table)
		assert.Equal(t, table != "", config.Profiles["gateway"].Shadow+config.Profiles["gateway"].Canary.Profile == "next")
	}
}
