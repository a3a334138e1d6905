package berth_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

// both returns a module that is both a filter and a scorer.
func both(t *testing.T) []byte {
	return plugintest.Guest(t, `"hooks": ["configure", "filter", "score"]`, `
		(func (export "berth_configure") (result i32) (i32.const 0))
		(func (export "berth_filter") (param i32) (result i32) (i32.const 0))
		(func (export "berth_score") (param i32) (result i32) (i32.const 1))`)
}

// open writes a configuration beside plugins/both.wasm, and opens it.
func open(t *testing.T, toml string) (*berth.Scheduler, error) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.Mkdir("plugins", 0o700))
	require.NoError(t, os.WriteFile(filepath.Join("plugins", "both.wasm"), both(t), 0o600))
	require.NoError(t, os.WriteFile("berth.toml", []byte("cache_dir = 'cache'\n"+toml), 0o600))
	s, err := berth.Open(t.Context(), "berth.toml")
	if err == nil {
		t.Cleanup(func() { assert.NoError(t, s.Close()) })
	}
	return s, err
}

func TestEveryKeyIsRead(t *testing.T) {
	config, err := berth.ParseConfig(strings.NewReader("\ufeff"+strings.ReplaceAll(`
		plugin_dir = "../wasm"
		cache_dir = "/var/cache/berth"
		metrics_ttl = "10s"
		result_cache = false
		limits = { timeout = "1s", memory = "64MiB" }
		[profiles.empty]
		[profiles.default]
		filters = [{ plugin = "f", on_error = "skip", sha256 = "ab", limits = { timeout = "5ms" } }]
		picker = { plugin = "p", memory = 65536 }
		[[profiles.default.scorers]]
		plugin = "metric"
		name = "price"
		weight = 2
		config = { metric = "price", nested = [{ a = 1.5 }] }
		normalize = "min-max"
		reverse = true
		range = [0, 0.5]
		out_of_range = "error"
		timeout = "2ms"`, "\n", "\r\n")), "/etc/berth/berth.toml")
	require.NoError(t, err)
	assert.Equal(t, []string{"/etc/wasm", "/var/cache/berth"}, []string{config.PluginDir, config.CacheDir})
	assert.Negative(t, config.ResultCache)
	assert.Equal(t, 10*time.Second, config.MetricsTTL)
	assert.Equal(t, berth.Limits{Timeout: time.Second, Memory: 64 << 20}, config.Limits)
	assert.Equal(t, map[string]berth.Profile{"empty": {}, "default": {
		Filters: []berth.Entry{{Plugin: "f", OnError: "skip", SHA256: "ab", Limits: berth.Limits{Timeout: 5 * time.Millisecond}}},
		Picker:  &berth.Entry{Plugin: "p", Limits: berth.Limits{Memory: 65536}},
		Scorers: []berth.Entry{{
			Plugin: "metric", Name: "price", Weight: new(2.0), Config: []byte(`{"metric":"price","nested":[{"a":1.5}]}`),
			Normalize: "min-max", Reverse: true, Range: &abi.Range{0, 0.5}, OutOfRange: "error", Limits: berth.Limits{Timeout: 2 * time.Millisecond},
		}},
	}}, config.Profiles)
}

func TestAMistakeIsRefusedByName(t *testing.T) {
	scorer := func(keys string) string { return "[[profiles.p.scorers]]\n" + keys }
	const least = "plugin = 'builtin:least-allocated'\n"
	for toml, want := range map[string]string{
		scorer(least + "wieght = 3"):                                                           `profiles.p.scorers[0].wieght: unknown key; did you mean "weight"?`,
		scorer(least + "Weight = 3"):                                                           `profiles.p.scorers[0].Weight: unknown key; did you mean "weight"?`,
		scorer(least + "weight = nan"):                                                         "profiles.p.scorers[0] (least-allocated): weight is NaN; want a number from 0 to",
		scorer(least + "weight = -1"):                                                          "weight is -1",
		scorer(least + "weight = '2'"):                                                         `profiles.p.scorers[0].weight: found "2"; want a number`,
		scorer(least + "config = { resource = {} }"):                                           `profiles.p.scorers[0] (least-allocated): config: unknown key "resource"; want resources`,
		scorer(least + "config = { resources = { cpu = inf } }"):                               "profiles.p.scorers[0].config.resources.cpu: found nan or inf",
		scorer(least + "config = { resources = ['cpu'] }"):                                     "config.resources: found array; want an object",
		scorer(least + "normalize = 'minmax'"):                                                 `normalize is "minmax"; want "none", "min-max" or "max"`,
		scorer(least + "range = [1, 1]"):                                                       "range is [1, 1]; want two finite numbers, the lower first",
		scorer(least + "range = [1]"):                                                          "range: found [1]; want two numbers",
		scorer(least + "on_error = 'ignore'"):                                                  `on_error is "ignore"; want "fail" or "skip"`,
		scorer(least + "timeout = 250"):                                                        `timeout: found 250; want a duration above 0, such as "250ms"`,
		"[limits]\nmemory = '3GiB'\ncompile_memory = '1MiB'":                                   "limits: compile_memory is 1048576 bytes",
		scorer(least + "memory = 128"):                                                         "memory is 128 bytes; want from 64KiB to 2GiB",
		scorer(least) + scorer(least):                                                          "profiles.p.scorers[1] (least-allocated): the name is already that of profiles.p.scorers[0]",
		scorer("weight = 1"):                                                                   `plugin is missing`,
		scorer("plugin = 'builtin:least-alocated'"):                                            `did you mean "least-allocated"?`,
		scorer("plugin = 'builtin:max-score'\nname = 'x'"):                                     "the plugin has no score hook",
		scorer("plugin = 'builtin:metric'"):                                                    "config.metric is missing",
		scorer("plugin = 'metric'"):                                                            `plugins/metric.wasm does not exist; use "builtin:metric" for the native build, or get the file with: berth plugin install metric -o `,
		scorer("plugin = 'both'\ncompile_timeout = '1s'\nlimits = { compile_timeout = '2s' }"): "a limit is set both on the entry and in its limits",
		scorer("plugin = '../both'"):                                                           "want a name without a folder",
		scorer("plugin = 'both'\nsha256 = '" + strings.Repeat("0", 64) + "'"):                  "plugins/both.wasm has the sha256 ",
		"[profiles.p]\nfilters = [{ plugin = 'both', weight = 2 }]":                            "are for scorers; remove them from this filter",
		"[profiles.p]\nfilters = ['both']":                                                     `profiles.p.filters: found ["both"]; want a list of tables`,
		"[profiles.p]\npicker = 'max-score'":                                                   `profiles.p.picker: found "max-score"; want a table`,
		"[profiles.p]\nplugin_dir = 'x'":                                                       "profiles.p.plugin_dir: unknown key here; move it to the top",
		scorer("plugin = 'bith'"):                                                              `plugins/bith.wasm does not exist; did you mean "both"?`,
		"[kubernetes]":                                                                         "kubernetes.profile: there is no profile default",
		"[kubernetes]\ngang_profile = 'x'\n[profiles.default]":                                 "kubernetes.gang_profile: found \"x\"; want the name of a profile",
		"[kubernetes]\nlease_duration = '1.5s'":                                                "want whole seconds",
		"[kubernetes]\ngateway_only = true\nshortlist = 5":                                     "kubernetes.shortlist: unknown key",
		"[profile.p]":                             `profile: unknown key; did you mean "profiles"?`,
		"\n\nplugin_dir = plugins":                "line 4: ",
		"a = " + strings.Repeat("{a = ", 100_000): "line 2: tables and lists are nested over 64 deep",
		strings.Repeat("a.", 100_000) + "a = 1":   "nested over 64 deep",
		strings.Repeat("#", berth.MaxConfigSize):  "over the limit of 1 MiB",
		"[profiles.p]\nfilters = [{ plugin = 'both', name = 'least-allocated' }]\n" + scorer(least):                           "which is another plugin",
		"[profiles.p]\nfilters = [{ plugin = 'both', config = { a = 1 } }]\n" + scorer("plugin = 'both'\nconfig = { a = 2 }"): "its config, limits or sha256 differ",
	} {
		_, err := open(t, toml)
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "berth.toml: ")
	}
}

func TestAFilterAndAScorerOfOneNameAreOnePlugin(t *testing.T) {
	digest := fmt.Sprintf("%x", sha256.Sum256(both(t)))
	s, err := open(t, `[profiles.p]
		filters = [{ plugin = "both", sha256 = "`+strings.ToUpper(digest)+`" }]
		scorers = [{ plugin = "both", config = { a = 1 } }, { plugin = "both", name = "other" }]`)
	require.NoError(t, err)
	var loaded []string
	for _, p := range s.Plugins() {
		loaded = append(loaded, fmt.Sprint(p.Name, p.Roles, p.Source, p.SHA256 == digest, p.Memory))
	}
	assert.Equal(t, []string{"both[filter scorer]plugins/both.wasmtrue 65536", "other[scorer]plugins/both.wasmtrue 65536", "max-score[picker]builtin:max-scorefalse 0"}, loaded)
}

func TestAModuleCanBeGivenAsBytes(t *testing.T) {
	spinning := plugintest.Misbehaving(t, "(loop $l (br $l))", "")
	s, err := berth.New(t.Context(), berth.Config{Limits: berth.Limits{Timeout: time.Hour}, Profiles: map[string]berth.Profile{
		"default": {Filters: []berth.Entry{{Name: "my-filter", Wasm: spinning, Limits: berth.Limits{Timeout: 5 * time.Millisecond}}}},
	}}, berth.WithoutCache())
	require.NoError(t, err)
	require.NoError(t, s.Put(berth.Candidate{ID: "a"}))
	_, err = s.Schedule(t.Context(), berth.Request{ID: "r", Labels: map[string]string{"mark": ""}})
	require.EqualError(t, err, "filter my-filter: deadline of 5ms exceeded")

	require.NoError(t, s.Close())
	_, err = s.Schedule(t.Context(), berth.Request{ID: "r"})
	require.ErrorIs(t, err, berth.ErrClosed)
}
