package scrape_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/gateway/scrape"
)

func read(t *testing.T, engine string, overrides map[string]string, h http.HandlerFunc) (scrape.Facts, error) {
	server := httptest.NewServer(h)
	defer server.Close()
	s, err := scrape.New(scrape.Settings{Transport: server.Client().Transport, Engine: engine, MetricsPath: "/metrics", Overrides: overrides, Key: func() string { return "" }})
	require.NoError(t, err)
	return s.Scrape(t.Context(), server.Listener.Addr().String())
}

func serving(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }
}

func TestPresetsAndOverrides(t *testing.T) {
	facts, err := read(t, "vllm", map[string]string{"kv_cache_usage": `vllm:gpu_cache_usage_perc{engine="1"}`, "heat": "gpu_celsius"}, serving(`# TYPE vllm:num_requests_waiting gauge
vllm:num_requests_waiting{engine="0",model_name="llama"} 3.0
vllm:num_requests_waiting{engine="1",model_name="llama"} 4.0
vllm:num_requests_waiting_by_reason{reason="x"} 99
vllm:num_requests_running{engine="0"} 1 1000
vllm:num_requests_running{engine="1"} 2 2000
vllm:gpu_cache_usage_perc{engine="0"} 0.1
vllm:gpu_cache_usage_perc{engine="1"} 0.25
vllm:lora_requests_info{max_lora="4",running_lora_adapters="sql, poems,",waiting_lora_adapters="chat"} 1.7e+09
vllm:lora_requests_info{max_lora="4",running_lora_adapters="old",waiting_lora_adapters=""} 1.6e+09
gpu_celsius 70`+"\r\n"))
	require.NoError(t, err)
	assert.Equal(t, scrape.Facts{
		Metrics: map[string]float64{"queue_depth": 7, "running_requests": 3, "kv_cache_usage": 0.25, "max_adapters": 4, "heat": 70},
		Models:  []string{"llama"}, Active: []string{"poems", "sql"}, Waiting: []string{"chat"},
	}, facts)

	facts, err = read(t, "sglang", nil, serving("sglang:num_queue_reqs 1\nsglang:num_running_reqs NaN\nsglang:token_usage 0.5"))
	require.NoError(t, err)
	assert.Equal(t, map[string]float64{"queue_depth": 1, "kv_cache_usage": 0.5}, facts.Metrics)
}

func TestAScrapeIsBounded(t *testing.T) {
	for want, h := range map[string]http.HandlerFunc{
		"over the limit of 4 MiB": serving(strings.Repeat("# "+strings.Repeat("x", 10_000)+"\n", 500)),
		"check engine":            serving("sglang:num_queue_reqs 1\n"),
		"answers 302":             func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/elsewhere", http.StatusFound) },
		"unreachable":             func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	} {
		_, err := read(t, "vllm", nil, h)
		assert.ErrorContains(t, err, want)
	}
}

func TestEveryEngineOfAServerCountsOnce(t *testing.T) {
	for _, c := range []struct {
		engine, page string
		want         scrape.Facts
	}{
		{"vllm", `vllm:num_requests_waiting{engine="0"} 0
			vllm:num_requests_waiting{engine="1"} 40
			vllm:num_requests_waiting{engine="2"} NaN
			vllm:kv_cache_usage_perc{engine="0"} 0.1
			vllm:kv_cache_usage_perc{engine="1"} 0.95
			vllm:lora_requests_info{engine="0",max_lora="2",running_lora_adapters="old"} 1
			vllm:lora_requests_info{engine="0",max_lora="2",running_lora_adapters="sql"} 2
			vllm:lora_requests_info{engine="1",max_lora="2",running_lora_adapters="sql,poems"} 3`,
			scrape.Facts{Metrics: map[string]float64{"queue_depth": 40, "kv_cache_usage": 0.95, "max_adapters": 2}, Active: []string{"poems", "sql"}}},
		{"sglang", `sglang:num_queue_reqs{dp_rank="0",tp_rank="0"} 3
			sglang:num_queue_reqs{dp_rank="0",tp_rank="1"} 3
			sglang:num_queue_reqs{dp_rank="1",tp_rank="0"} 4
			sglang:num_running_reqs{priority=""} 5
			sglang:num_running_reqs{priority="1"} 2`,
			scrape.Facts{Metrics: map[string]float64{"queue_depth": 7, "running_requests": 5}}},
		{"llama.cpp", "llamacpp:requests_deferred 2\nllamacpp:requests_processing 4", scrape.Facts{Metrics: map[string]float64{"queue_depth": 2, "running_requests": 4}}},
	} {
		facts, err := read(t, c.engine, nil, serving(strings.ReplaceAll(c.page, "\t", "")))
		require.NoError(t, err)
		assert.Equal(t, c.want, facts, c.engine)
	}
}
