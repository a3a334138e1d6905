package berth_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest/probe"
)

// A rollout is a scheduler with the candidates 0 to 3, whose files a test changes.
type rollout struct {
	*berth.Scheduler
	t         *testing.T
	dir       string
	elapsed   atomic.Int64
	automatic chan berth.Rollback
}

const (
	rolloutProfile = "[profiles.default]\nfilters = [{ plugin = 'filter' }]\npicker = { plugin = 'picker' }\n"
	automatically  = "[rollback]\nautomatic = true\nfailures = 3\nwatch = '10m'\n"
)

func startRollout(t *testing.T, toml string) *rollout {
	r := &rollout{t: t, dir: t.TempDir(), automatic: make(chan berth.Rollback, 1)}
	r.write("filter.wasm", plugintest.Misbehaving(t, "", ""))
	r.write("picker.wasm", plugintest.Preferring(t, 0))
	r.writeConfig(toml)
	var err error
	r.Scheduler, err = berth.Open(t.Context(), filepath.Join(r.dir, "berth.toml"),
		berth.WithClock(func() time.Time { return time.Unix(1_800_000_000, r.elapsed.Load()) }),
		berth.WithAutomaticRollbackHandler(func(done berth.Rollback) { r.automatic <- done }))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, r.Close()) })
	require.NoError(t, r.Put(berth.Candidate{ID: "0"}, berth.Candidate{ID: "1"}, berth.Candidate{ID: "2"}, berth.Candidate{ID: "3"}))
	return r
}

func (r *rollout) write(name string, content []byte) {
	require.NoError(r.t, os.WriteFile(filepath.Join(r.dir, name), content, 0o600))
}

func (r *rollout) writeConfig(toml string) {
	r.write("berth.toml", fmt.Appendf(nil, "plugin_dir = '.'\ncache_dir = %q\nlimits = { timeout = '1m' }\n%s", plugintest.CacheDir(), toml))
}

func (r *rollout) reload() berth.Reloaded {
	reloaded, err := r.Reload(r.t.Context())
	require.NoError(r.t, err)
	return reloaded
}

func (r *rollout) configure(toml string) berth.Reloaded { r.writeConfig(toml); return r.reload() }

func (r *rollout) deployPicker(preferred int) {
	r.write("picker.wasm", plugintest.Preferring(r.t, preferred))
	r.reload()
}

// deployBadFilter brings in a filter that traps on marked requests.
func (r *rollout) deployBadFilter() {
	r.write("filter.wasm", plugintest.Misbehaving(r.t, "(unreachable)", ""))
	r.reload()
}

// ask returns the candidate that a marked request gets, or "error".
func (r *rollout) ask() string { return r.askProfile("") }

func (r *rollout) askProfile(profile string) string {
	d, err := r.Schedule(r.t.Context(), berth.Request{ID: "r", Profile: profile, Labels: map[string]string{"mark": ""}}, berth.DryRun())
	if err != nil {
		return "error"
	}
	return d.Placements[0].Candidate
}

func (r *rollout) fail(times int) {
	for range times {
		require.Equal(r.t, "error", r.ask())
	}
}

func (r *rollout) rollBack() berth.Rollback {
	done, err := r.RollBack(r.t.Context(), "")
	require.NoError(r.t, err)
	return done
}

func (r *rollout) awaitRollback() (done berth.Rollback) {
	select {
	case done = <-r.automatic:
	case <-time.After(plugintest.Patience):
		r.t.Fatal("no rollback came")
	}
	return done
}

// requireNoRollback gives a wrong rollback some time. A slow machine can only make it pass.
func (r *rollout) requireNoRollback() {
	select {
	case done := <-r.automatic:
		r.t.Fatal("rolled back:", done.Cause)
	case <-time.After(100 * time.Millisecond):
	}
}

func TestARollbackLastsUntilThePolicyInTheFilesChanges(t *testing.T) {
	r := startRollout(t, rolloutProfile)
	_, err := r.RollBack(t.Context(), "")
	require.ErrorIs(t, err, berth.ErrConflict)
	first := r.Version()
	r.deployPicker(1)
	second := r.Version()
	r.configure(rolloutProfile + "[queues.a]")
	assert.Equal(t, second, r.Version(), "a queue is no part of the policy")

	_, err = r.RollBack(t.Context(), first)
	require.ErrorContains(t, err, "the version "+second+" runs here")
	require.NoError(t, os.Remove(filepath.Join(r.dir, "filter.wasm")))
	done := r.rollBack()
	assert.Equal(t, []string{second, first, first, "0"}, []string{done.From, done.To, r.Version(), r.ask()})
	assert.Equal(t, done, r.rollBack(), "a second call goes no further back")
	assert.Contains(t, r.Config().Queues, "a")

	r.write("filter.wasm", plugintest.Misbehaving(t, "", ""))
	assert.Equal(t, berth.Reloaded{Started: []string{}, NeedsRestart: []string{}, RolledBack: true}, r.configure(rolloutProfile+"[queues.b]"))
	assert.Equal(t, "0", r.ask())
	assert.Contains(t, r.Config().Queues, "b")

	_, err = r.UndoRollback(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "1", r.ask())
	_, err = r.UndoRollback(t.Context())
	require.ErrorIs(t, err, berth.ErrNotFound)

	r.rollBack()
	r.deployPicker(2)
	_, inForce := r.RolledBack()
	assert.False(t, inForce)
	assert.Equal(t, "2", r.ask())
	assert.Equal(t, first, r.rollBack().To)
}

func TestAnEditThatLeavesTheFaultInDoesNotEndARollback(t *testing.T) {
	for name, rollBack := range map[string]func(*rollout){
		"asked for": func(r *rollout) { r.rollBack() },
		"automatic": func(r *rollout) { r.fail(3); r.awaitRollback() },
	} {
		t.Run(name, func(t *testing.T) {
			r := startRollout(t, automatically+rolloutProfile)
			r.deployBadFilter()
			rollBack(r)
			assert.True(t, r.configure(automatically+rolloutProfile+"shadow = 'fix'\n[profiles.fix]").RolledBack)
			assert.Equal(t, "0", r.ask())

			r.write("filter.wasm", plugintest.Misbehaving(t, "(nop)", ""))
			assert.False(t, r.reload().RolledBack)
			assert.Len(t, r.Shadows(), 1)
		})
	}
}

func TestARollbackWorksWhateverANewProfileNames(t *testing.T) {
	for _, link := range []string{"shadow = 'default'", "canary = { profile = 'default', percent = 5 }"} {
		r := startRollout(t, rolloutProfile+"shadow = 'next'\n[profiles.next]")
		r.configure("[profiles.default]\n[profiles.batch]\n" + link)
		require.NoError(t, os.Remove(filepath.Join(r.dir, "filter.wasm")))
		r.rollBack()
		assert.Equal(t, "0", r.ask())
	}
}

func TestARollbackPassesOverVersionsThatHaveFailed(t *testing.T) {
	for name, steps := range map[string]func(*rollout){
		"a fix that did not help":           func(r *rollout) { r.deployBadFilter(); r.fail(1); r.deployPicker(1) },
		"files that were copied one by one": func(r *rollout) { r.deployBadFilter(); r.deployPicker(1); r.fail(1) },
		"a failure that nobody saw for a day": func(r *rollout) {
			r.deployBadFilter()
			r.fail(1)
			r.elapsed.Add(int64(24 * time.Hour))
			r.deployPicker(1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := startRollout(t, rolloutProfile)
			good := r.Version()
			steps(r)
			assert.Equal(t, good, r.rollBack().To)
			assert.Equal(t, "0", r.ask())
		})
	}
}

func TestAVersionThatFailedFromTheStartIsNoGoodOne(t *testing.T) {
	r := startRollout(t, rolloutProfile)
	r.deployBadFilter()
	require.NoError(t, r.Close())
	var err error
	r.Scheduler, err = berth.Open(t.Context(), filepath.Join(r.dir, "berth.toml"))
	require.NoError(t, err)
	require.NoError(t, r.Put(berth.Candidate{ID: "0"}))
	r.fail(5)
	r.write("filter.wasm", plugintest.Misbehaving(t, "", ""))
	r.reload()
	_, err = r.RollBack(t.Context(), "")
	require.ErrorContains(t, err, "no other good version")
}

func TestARollbackSaysWhatItHasChanged(t *testing.T) {
	r := startRollout(t, "[profiles.a]\nshadow = 'b'\n[profiles.b]\nscorers = [{ plugin = 'builtin:least-allocated' }]\n[profiles.c]\n[profiles.same]")
	r.configure("[profiles.a]\ncanary = { profile = 'b', percent = 5 }\n[profiles.b]\n[profiles.c]\nstrict_spec = true\n[profiles.same]")
	assert.Equal(t, []string{
		"a now has the shadow b in place of the canary b at 5%", "b now has least-allocated (built in) in place of nothing", "c now has other settings",
	}, r.rollBack().Changes)
}

func TestARollbackKeepsProfilesThatAreNewAndTakesBackTheQueuesPlugins(t *testing.T) {
	r := startRollout(t, rolloutProfile)
	const added = "[profiles.added]\npicker = { plugin = 'picker' }\n"
	r.configure(rolloutProfile + added)
	_, err := r.RollBack(t.Context(), "")
	require.ErrorContains(t, err, "has only added profiles")

	r.write("picker.wasm", plugintest.Preferring(t, 1))
	r.configure(rolloutProfile + added + strings.ReplaceAll(added, "added", "later") + "[queueing]\ngrace = '7s'\norder = [{ plugin = 'builtin:aging' }]")
	r.rollBack()
	assert.Equal(t, []string{"0", "0", "1"}, []string{r.ask(), r.askProfile("added"), r.askProfile("later")})
	assert.Equal(t, &berth.QueueingConfig{Grace: 7 * time.Second}, r.Config().Queueing)
}

func TestAPluginThatComesBackFirstHearsOfWhatLives(t *testing.T) {
	stateful := probe.Plugin()
	config := berth.Config{Profiles: map[string]berth.Profile{"default": {Filters: []berth.Entry{{Native: &stateful, Config: []byte(`{"greeting": "old"}`)}}}}}
	s, err := berth.New(t.Context(), config)
	require.NoError(t, err)
	defer s.Close()
	require.NoError(t, s.Put(berth.Candidate{ID: "a", Labels: map[string]string{"zone": "a"}, Capacity: berth.Resources{"gpu": berth.Units(9)}}))
	_, err = s.Schedule(t.Context(), berth.Request{ID: "x"})
	require.NoError(t, err)

	copy(config.Profiles["default"].Filters[0].Config, `{"greeting": "new"}`) // the caller's own value, edited in place
	_, err = s.Reconfigure(t.Context(), config)
	require.NoError(t, err)
	_, err = s.Schedule(t.Context(), berth.Request{ID: "y"})
	require.NoError(t, err)
	require.NoError(t, s.Release("x"))

	_, err = s.RollBack(t.Context(), "")
	require.NoError(t, err)
	d, _ := s.Schedule(t.Context(), berth.Request{ID: "ask", Labels: map[string]string{"mark": "heard"}})
	assert.Equal(t, "filter probe: old placed y[1] [1]", d.Reason)
}

func TestANewPluginThatKeepsFailingIsRolledBack(t *testing.T) {
	r := startRollout(t, automatically+rolloutProfile)
	r.deployBadFilter()
	r.elapsed.Add(int64(24 * time.Hour)) // as on a replica that takes over much later
	r.fail(2)
	r.requireNoRollback()
	r.fail(1)
	done := r.awaitRollback()
	assert.True(t, done.Automatic)
	assert.Contains(t, done.Cause, "the new plugin default/filter has failed 3 times")
	assert.Equal(t, "0", r.ask())
}

func TestACanaryThatKeepsFailingGoesBackToBeingAShadow(t *testing.T) {
	r := startRollout(t, automatically+rolloutProfile)
	r.write("next.wasm", plugintest.Misbehaving(t, "(unreachable)", ""))
	const next = "[profiles.next]\nfilters = [{ plugin = 'next' }]\n"
	r.configure(automatically + rolloutProfile + "shadow = 'next'\n" + next)
	for i := range 5 {
		assert.Equal(t, "error", r.askProfile("next"))
		_, err := r.Schedule(t.Context(), berth.Request{ID: fmt.Sprint(i), Labels: map[string]string{"mark": ""}})
		require.NoError(t, err)
	}
	require.Eventually(t, func() bool { return r.Shadows()[0].Failed == 5 }, plugintest.Patience, time.Millisecond)
	r.requireNoRollback()

	r.configure(automatically + rolloutProfile + "canary = { profile = 'next', percent = 100 }\n" + next)
	r.fail(3)
	r.awaitRollback()
	assert.Equal(t, "0", r.ask())
	assert.Equal(t, "next", r.Config().Profiles["default"].Shadow)
}

func TestALaterStepThatFailsEndsTheCanaryToo(t *testing.T) {
	const next = "[profiles.next]\nfilters = [{ plugin = 'next' }]\n"
	for name, step := range map[string]string{
		"a larger share": rolloutProfile + "canary = { profile = 'next', percent = 100 }\n",
		"all requests":   strings.Replace(rolloutProfile, "'filter'", "'next'", 1),
	} {
		t.Run(name, func(t *testing.T) {
			r := startRollout(t, automatically+rolloutProfile)
			r.write("next.wasm", plugintest.Misbehaving(t, "(unreachable)", ""))
			r.configure(automatically + rolloutProfile + "canary = { profile = 'next', percent = 1 }\n" + next)
			r.elapsed.Add(int64(time.Hour))
			r.configure(automatically + step + next)
			r.fail(3)
			r.awaitRollback()
			assert.Equal(t, "0", r.ask())
			assert.Zero(t, r.Config().Profiles["default"].Canary)
		})
	}
}

func TestWhatCausesNoAutomaticRollback(t *testing.T) {
	for name, steps := range map[string]func(*rollout){
		"the setting is off": func(r *rollout) { r.configure(rolloutProfile); r.deployBadFilter() },
		"the watch is over": func(r *rollout) {
			r.deployBadFilter()
			_, err := r.Schedule(r.t.Context(), berth.Request{ID: "healthy"})
			require.NoError(r.t, err)
			r.elapsed.Add(int64(11 * time.Minute))
		},
		"the plugin is older than the latest change": func(r *rollout) {
			r.deployBadFilter()
			r.elapsed.Add(int64(11 * time.Minute))
			r.deployPicker(1)
		},
		"the earlier files have been put back": func(r *rollout) {
			r.deployBadFilter()
			r.elapsed.Add(int64(11 * time.Minute))
			r.write("filter.wasm", plugintest.Misbehaving(r.t, "(nop)", ""))
			r.reload()
			r.deployBadFilter()
		},
		"the version that was gone back to fails too": func(r *rollout) {
			r.deployBadFilter()
			r.elapsed.Add(int64(11 * time.Minute))
			r.write("filter.wasm", plugintest.Misbehaving(r.t, "(nop) (unreachable)", ""))
			r.reload()
			r.fail(3)
			r.awaitRollback()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startRollout(t, automatically+rolloutProfile)
			steps(r)
			r.fail(10)
			r.requireNoRollback()
		})
	}
}

func TestMistakesInRolloutsAreNamedOnce(t *testing.T) {
	for toml, want := range map[string]string{
		"[profiles.a]\nshadow = 'nxet'\n[profiles.next]":                                    `profiles.a.shadow: there is no profile "nxet"; did you mean "next"?`,
		"[profiles.a]\nshadow = 'a'":                                                        "profiles.a.shadow: it names this profile itself",
		"[profiles.a]\nshadow = 'b'\n[profiles.b]\n[profiles.'a.shadow']":                   "rename that profile",
		"[profiles.a]\nshadow = 'b'\n[profiles.b]\nfilters = [{ plugin = 'gone' }]":         "profiles.b.filters[0] (gone): ",
		"[profiles.a]\nshadow = 'b'\n[profiles.b]\npicker = { plugin = 'both' }":            "has no pick hook",
		"[profiles.a]\ncanary = 'b'\n[profiles.b]":                                          "profiles.a.canary: found \"b\"; want a table",
		"[profiles.a]\ncanary = { profile = 'b' }\n[profiles.b]":                            "want both a profile and a percent",
		"[profiles.a]\ncanary = { profile = 'b', percent = 101 }\n[profiles.b]":             "percent is 101; want 0 to 100",
		"[profiles.a]\ncanary = { profile = 'b', percent = '5%' }\n[profiles.b]":            "want a number",
		"[profiles.a]\ncanary = { profile = 'b', percent = 5 }\n[profiles.b]\nshadow = 'a'": "has a canary or a shadow itself",
		"[rollback]\nfailures = 0":                                                          "rollback.failures: found 0",
		"[rollback]\nautomatc = true":                                                       `did you mean "automatic"?`,
	} {
		_, err := open(t, toml)
		require.ErrorContains(t, err, want, toml)
		assert.NotContains(t, err.Error(), "\n", toml)
	}
}
