package berth

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/queue"
	"github.com/berth-scheduler/berth/sdk"
)

// A Config holds the settings of berth.toml as Go values. docs/configuration.md explains each
// key.
type Config struct {
	// PluginDir holds the .wasm files; default: "plugins".
	PluginDir string
	// CacheDir is the folder in which compiled plugins are cached; default: [DefaultCacheDir].
	CacheDir string
	// MetricsTTL, if set, is the age past which a metric counts as missing.
	MetricsTTL time.Duration
	// ResultCache is the size, in bytes, of the cache that lets a repeated request reuse the
	// results of pure plugins; default: [engine.DefaultResultCache], which grows with a large fleet.
	// A negative value turns the cache off.
	ResultCache int64
	// Limits applies to every entry that does not set its own.
	Limits   Limits
	Profiles map[string]Profile
	// Queueing is nil without that table. A queue then has the defaults.
	Queueing *QueueingConfig
	// Queues is by name. It need not list the default queue.
	Queues     map[string]queue.Settings
	Rollback   RollbackConfig
	Server     ServerConfig
	Gateway    *GatewayConfig
	Kubernetes *KubernetesConfig
	Etcd       *EtcdConfig
	// Tokens is by name. [ParseConfig] leaves it nil only if it cannot read the text as TOML.
	Tokens map[string]TokenConfig

	path string // the file that the configuration was read from, for error messages
}

// A Profile is a scheduling policy: its filters, scorers and picker. The zero Profile places a
// request on any candidate that has room.
type Profile struct {
	Filters []Entry
	Scorers []Entry
	// Picker, if nil, is builtin:max-score.
	Picker *Entry
	// StrictSpec decides what happens when a request's spec has a key that no plugin reads. If
	// it is true, that is an error. Otherwise it is a warning.
	StrictSpec bool
	// Shadow names a profile that is asked about this one's requests too, and is never obeyed. See [Scheduler.Shadows].
	Shadow string
	// Canary has another profile decide a share of this one's requests.
	Canary Canary
}

// An Entry adds a plugin to a profile. Set one of Plugin, Source, Wasm and Native. Entries
// with the same name in a profile share one plugin, which is configured once.
type Entry struct {
	// Plugin is "x" for x.wasm in the PluginDir, or "builtin:x".
	Plugin string
	// Source is "oci://HOST/REPOSITORY:TAG" or "oci://HOST/REPOSITORY@sha256:…". It needs [WithFetcher].
	// If Plugin is set too, that only names the entry.
	Source string
	// Wasm is the bytes of a WebAssembly module. An entry that sets it must also set Name.
	Wasm []byte
	// Native is a plugin that runs as ordinary Go code, without a sandbox or a deadline.
	Native *sdk.Plugin

	// Name identifies the plugin in explanations and metrics; default: the plugin's own name,
	// or the last part of a Source's repository.
	Name string
	// Config holds the plugin's settings as a JSON object.
	Config sdk.Config
	Limits Limits
	// SHA256, if set, is the digest that the module must have, in hexadecimal.
	SHA256  string
	OnError engine.OnError

	// The remaining fields apply only to scorers. [engine.Scoring] documents them.
	Weight     *float64
	Normalize  abi.Normalizer
	Range      *abi.Range
	OutOfRange engine.OutOfRange
	Reverse    bool
}

func (e *Entry) scoring() engine.Scoring {
	return engine.Scoring{Weight: e.Weight, Normalize: e.Normalize, Range: e.Range, OutOfRange: e.OutOfRange, Reverse: e.Reverse}
}

// MaxConfigSize is the limit on a TOML file, in bytes.
const MaxConfigSize = 1 << 20

// ReadConfig reads a TOML file in UTF-8, as [ParseConfig] does.
func ReadConfig(path string) (Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return Config{}, err
	}
	defer file.Close()
	return ParseConfig(file, path)
}

// ParseConfig reads a configuration in TOML. The path appears in error messages, and relative
// paths in the configuration are resolved against its folder.
//
// The error lists every wrong key, one per line. The returned Config then still holds the keys
// that were valid.
func ParseConfig(r io.Reader, path string) (Config, error) {
	text, err := io.ReadAll(io.LimitReader(r, MaxConfigSize+1))
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	if len(text) > MaxConfigSize {
		return Config{}, fmt.Errorf("%s: the file is over the limit of %d MiB", path, MaxConfigSize>>20)
	}
	found := &problems{path: path}
	root := parseTOML(string(text), found)
	config := readConfig(root)
	config.path = path
	return config, found.err()
}

// problems collects the errors in a configuration, so that they can be reported together.
type problems struct {
	path string
	errs []error
}

// add records an error, prefixed with the file's path and the key. Joined errors are recorded
// one by one, so that each line gets the prefix. A nil error is ignored.
func (p *problems) add(key string, err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			p.add(key, each)
		}
		return
	}
	if err == nil {
		return
	}
	for _, prefix := range []string{key, p.path} {
		if prefix != "" {
			err = fmt.Errorf("%s: %w", prefix, err)
		}
	}
	p.errs = append(p.errs, err)
}

func (p *problems) err() error { return errors.Join(p.errs...) }
