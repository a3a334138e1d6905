package berth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/host"
	"github.com/berth-scheduler/berth/sdk"
)

// A plugin is the entries of one name in a profile, and what was loaded for them.
type plugin struct {
	profile string
	key     string // of its first entry
	entry   Entry
	roles   []string

	source string
	module *host.Module // nil for a native plugin
	pool   *engine.Plugin
}

// install loads a configuration's plugins, and makes its profiles the engine's.
func (s *Scheduler) install(ctx context.Context, config Config) error {
	found := &problems{path: config.path}
	p := makePlan(config, found)
	if config.Limits.Validate() != nil {
		config.Limits = Limits{} // reported once, not for each plugin
	}

	errs := make([]error, len(p.plugins))
	var loading sync.WaitGroup
	compilers := make(chan struct{}, runtime.GOMAXPROCS(0)) // each takes tens of megabytes
	for i, each := range p.plugins {
		compilers <- struct{}{}
		loading.Go(func() {
			errs[i] = s.load(ctx, each, config)
			<-compilers
		})
	}
	loading.Wait()
	for i, each := range p.plugins {
		found.add(each.key, errs[i])
	}
	for _, u := range p.uses {
		if u.plugin.pool != nil {
			found.add(u.key, u.plugin.pool.CheckHook(u.role.hook))
			s.warnOfIdleSettings(u)
		}
	}

	err := found.err()
	if err == nil {
		err = s.SetProfiles(p.profiles())
	}
	if err != nil {
		for _, each := range p.plugins {
			err = errors.Join(err, each.close())
		}
		return err
	}
	s.plugins.Store(&p.plugins)
	return nil
}

func (s *Scheduler) warnOfIdleSettings(u use) {
	if normalizer := cmp.Or(u.Normalize, u.plugin.pool.Manifest().Normalize, abi.NormalizeNone); u.Range != nil && normalizer != abi.NormalizeNone {
		s.options.logger.Warn("range has no effect, as the host normalizes these scores", "entry", u.key, "normalize", normalizer)
	}
	if u.plugin.module == nil && u.Limits != (Limits{}) {
		s.options.logger.Warn("timeout and memory have no effect on a native plugin", "entry", u.key)
	}
}

func (s *Scheduler) load(ctx context.Context, p *plugin, config Config) (err error) {
	var definition sdk.Plugin
	if p.entry.Native != nil || strings.HasPrefix(p.entry.Plugin, builtinPrefix) {
		definition, err = s.findNative(p)
	} else {
		definition, err = s.loadModule(ctx, p, config)
	}
	if err != nil {
		return err
	}
	p.pool, err = engine.NewPlugin(ctx, p.entry.Name, definition, p.entry.Config)
	return err
}

func (s *Scheduler) findNative(p *plugin) (sdk.Plugin, error) {
	if p.entry.SHA256 != "" {
		return sdk.Plugin{}, errors.New("sha256 is set, but a native plugin has no file to check; remove it")
	}
	if p.entry.Native != nil {
		return *p.entry.Native, nil
	}
	p.source = p.entry.Plugin
	name := strings.TrimPrefix(p.source, builtinPrefix)
	definition, ok := s.options.builtins[name]
	if !ok {
		return sdk.Plugin{}, fmt.Errorf("there is no built-in plugin %.100q; %s", name, suggest(name, slices.Sorted(maps.Keys(s.options.builtins))))
	}
	return definition, nil
}

func (s *Scheduler) loadModule(ctx context.Context, p *plugin, config Config) (_ sdk.Plugin, err error) {
	e := &p.entry
	binary := e.Wasm
	if binary == nil {
		p.source = filepath.Join(cmp.Or(config.PluginDir, defaultPluginDir), e.Plugin+".wasm")
		if binary, err = host.ReadFile(p.source); errors.Is(err, fs.ErrNotExist) {
			return sdk.Plugin{}, s.explainMissing(p)
		} else if err != nil {
			return sdk.Plugin{}, err
		}
	}
	if digest := fmt.Sprintf("%x", sha256.Sum256(binary)); e.SHA256 != "" && !strings.EqualFold(digest, e.SHA256) {
		return sdk.Plugin{}, fmt.Errorf("%s has the sha256 %s; want %s", cmp.Or(p.source, "the module"), digest, e.SHA256)
	}
	limits := Limits{Timeout: cmp.Or(e.Limits.Timeout, config.Limits.Timeout), Memory: cmp.Or(e.Limits.Memory, config.Limits.Memory)}
	if p.module, err = s.host.Load(ctx, e.Name, binary, limits); err != nil {
		return sdk.Plugin{}, fmt.Errorf("%s: %w", cmp.Or(p.source, "Wasm"), err)
	}
	return p.module.Plugin(), nil
}

func (s *Scheduler) explainMissing(p *plugin) error {
	advice := "put the file there, or correct plugin or plugin_dir"
	if _, ok := s.options.builtins[p.entry.Plugin]; ok {
		advice += fmt.Sprintf(", or use %q for the native build", builtinPrefix+p.entry.Plugin)
	}
	return fmt.Errorf("%s does not exist; %s", p.source, advice)
}

func (p *plugin) close() (err error) {
	if p.pool != nil {
		err = p.pool.Close()
	}
	if p.module != nil {
		err = errors.Join(err, p.module.Close())
	}
	return err
}

func (p *plugin) info() PluginInfo {
	info := PluginInfo{
		Profile: p.profile, Name: p.entry.Name, Roles: slices.Clone(p.roles), Source: p.source,
		Manifest: p.pool.Manifest(), Health: p.pool.Health(),
	}
	if p.module != nil {
		info.SHA256, info.Memory = p.module.Digest(), p.module.Memory()
	}
	return info
}
