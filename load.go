package berth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/host"
	"github.com/berth-scheduler/berth/internal/diagnostics/shell"
	"github.com/berth-scheduler/berth/internal/diagnostics/spelling"
	"github.com/berth-scheduler/berth/sdk"
)

// A plugin is the entries of one name in a profile, and what was loaded for them.
type plugin struct {
	profile string
	purpose purpose
	key     string // of its first entry
	entry   Entry
	roles   []string

	source   string
	origin   Fetched // without its Wasm; zero unless the entry has a Source
	identity identity
	module   *host.Module // nil for a native plugin
	pool     *engine.Plugin
}

// An identity is all that a running plugin depends on. One that a reload leaves
// as it is keeps its instances.
type identity struct {
	profile, name string
	code          string // a digest, or a built-in plugin's name
	native        *sdk.Plugin
	config        string
	limits        Limits
}

// loadAll takes the code of each plugin from the first of its profile and name among some earlier ones, if there is one, and not from its file.
func (s *Scheduler) loadAll(ctx context.Context, p *plan, config Config, earlier []*plugin, found *problems) {
	if config.Limits.Validate() != nil {
		config.Limits = Limits{} // reported once, not for each plugin
	}
	errs := make([]error, len(p.plugins))
	fetched := s.startFetches(ctx, p.plugins, earlier)
	var loading sync.WaitGroup
	compilers := make(chan struct{}, runtime.GOMAXPROCS(0)) // each takes tens of megabytes
	for i, each := range p.plugins {
		compilers <- struct{}{}
		loading.Go(func() {
			errs[i] = s.load(ctx, each, config, each.namesakeAmong(earlier), fetched)
			<-compilers
		})
	}
	loading.Wait()
	for i, each := range p.plugins {
		// Those of shadows come last. What is wrong with one has almost always been found in its profile already.
		if each.purpose != forShadow || found.err() == nil {
			found.add(each.key, errs[i])
		}
	}
	for _, u := range p.uses {
		if u.plugin.pool != nil && u.plugin.purpose != forShadow {
			found.add(u.key, u.plugin.pool.CheckHook(u.role.hook))
			s.warnOfIdleSettings(u)
			s.warnOfWeightlessAllocator(u)
		}
	}
}

func (s *Scheduler) warnOfIdleSettings(u use) {
	if normalizer := cmp.Or(u.Normalize, u.plugin.pool.Manifest().Normalize, abi.NormalizeNone); u.Range != nil && normalizer != abi.NormalizeNone {
		s.options.logger.Warn("range has no effect, as the host normalizes these scores", "entry", u.key, "normalize", normalizer)
	}
	if u.plugin.module == nil && u.Limits != (Limits{}) {
		s.options.logger.Warn("timeout and memory have no effect on a native plugin", "entry", u.key)
	}
}

// warnOfWeightlessAllocator is for the user who sets weight = 0 to try a scorer without effect.
func (s *Scheduler) warnOfWeightlessAllocator(u use) {
	m := u.plugin.pool.Manifest()
	onlyScores := u.role == asScorer && len(u.plugin.roles) == 1
	if onlyScores && m.Has(abi.HookAllocate) && *cmp.Or(u.Weight, m.Weight, new(1.0)) == 0 {
		s.options.logger.Warn("weight 0 does not turn off this plugin's allocate hook, which still takes resources and refuses candidates; to try the plugin, put it in a profile of its own, and use that as a shadow or in dry runs", "entry", u.key)
	}
}

func (s *Scheduler) load(ctx context.Context, p *plugin, config Config, namesake *plugin, fetched fetches) (err error) {
	e := &p.entry
	p.identity = identity{profile: p.profile, name: e.Name, code: e.Plugin, native: e.Native, config: string(e.Config)}
	var definition sdk.Plugin
	var binary []byte
	switch {
	case e.Native != nil || strings.HasPrefix(e.Plugin, builtinPrefix):
		definition, err = s.findNative(p)
	case namesake != nil:
		p.source, p.origin.Digest, p.identity, p.module = namesake.source, namesake.origin.Digest, namesake.identity, namesake.module
	default:
		binary, err = s.readModule(p, config, fetched)
	}
	if err != nil {
		return err
	}
	for _, running := range s.running.Load().plugins {
		if running.identity == p.identity {
			p.module, p.pool = running.module, running.pool
			return nil
		}
	}
	if binary != nil {
		if p.module, err = s.host.Load(ctx, e.Name, binary, e.Limits.Or(config.Limits)); err != nil {
			return fmt.Errorf("%s: %w", cmp.Or(p.source, "Wasm"), err)
		}
	}
	if p.module != nil {
		definition = p.module.Plugin()
	}
	p.pool, err = engine.NewPlugin(ctx, e.Name, definition, e.Config)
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
		return sdk.Plugin{}, fmt.Errorf("there is no built-in plugin %.100q; %s", name, spelling.Suggest(name, slices.Sorted(maps.Keys(s.options.builtins))))
	}
	return definition, nil
}

func (s *Scheduler) readModule(p *plugin, config Config, fetched fetches) (binary []byte, err error) {
	e := &p.entry
	switch {
	case e.Wasm != nil:
		binary = e.Wasm
	case e.Source != "":
		p.source = e.Source
		p.origin, err = fetched[e.Source]()
		binary, p.origin.Wasm = p.origin.Wasm, nil
	default:
		p.source = filepath.Join(cmp.Or(config.PluginDir, defaultPluginDir), e.Plugin+".wasm")
		if binary, err = host.ReadFile(p.source); errors.Is(err, fs.ErrNotExist) {
			err = s.explainMissing(p)
		}
	}
	if err != nil {
		return nil, err
	}
	p.identity.code = fmt.Sprintf("%x", sha256.Sum256(binary))
	limits := e.Limits.Or(config.Limits)
	p.identity.limits = Limits{Timeout: limits.Timeout, Memory: limits.Memory} // the others end with the compiling
	if e.SHA256 != "" && strings.EqualFold(p.origin.Digest, "sha256:"+e.SHA256) {
		return nil, fmt.Errorf("sha256 is the digest of the artifact, and not that of its .wasm file; remove it, and end source with @%s", p.origin.Digest)
	}
	if e.SHA256 != "" && !strings.EqualFold(p.identity.code, e.SHA256) {
		return nil, fmt.Errorf("%s has the sha256 %s; want %s", cmp.Or(p.source, "the module"), p.identity.code, e.SHA256)
	}
	return binary, nil
}

func (s *Scheduler) explainMissing(p *plugin) error {
	name, dir := p.entry.Plugin, filepath.Dir(p.source)
	var stock []string
	for _, builtin := range Builtins() {
		stock = append(stock, builtin.Manifest.Name)
	}
	if slices.Contains(stock, name) {
		return fmt.Errorf("%s does not exist; use %q for the native build, or get the file with: berth plugin install %s -o %s", p.source, builtinPrefix+name, name, shell.Path(dir))
	}
	advice := "put the file there, or correct plugin or plugin_dir"
	if _, ok := s.options.builtins[name]; ok {
		advice += fmt.Sprintf(", or use %q for the native build", builtinPrefix+name)
	}
	var present []string
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		if name, ok := strings.CutSuffix(file.Name(), ".wasm"); ok {
			present = append(present, name)
		}
	}
	if nearest, ok := spelling.Nearest(name, append(present, stock...)); ok && nearest != name {
		advice = fmt.Sprintf("did you mean %q?", nearest)
	}
	return fmt.Errorf("%s does not exist; %s", p.source, advice)
}

// namesakeAmong returns the first plugin with this one's profile and name, or nil.
func (p *plugin) namesakeAmong(plugins []*plugin) *plugin {
	for _, other := range plugins {
		if other.profile == p.profile && other.entry.Name == p.entry.Name {
			return other
		}
	}
	return nil
}

func (p *plugin) isAmong(plugins []*plugin) bool {
	return slices.ContainsFunc(plugins, func(other *plugin) bool { return other.pool == p.pool })
}
