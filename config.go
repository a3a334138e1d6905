package berth

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/sdk"
)

// A Config is berth.toml as Go values; docs/configuration.md explains each key.
type Config struct {
	// PluginDir holds the .wasm files; default: "plugins".
	PluginDir string
	// CacheDir keeps compiled code; default: [DefaultCacheDir].
	CacheDir string
	// MetricsTTL, if set, is the age past which a metric counts as missing.
	MetricsTTL time.Duration
	// ResultCache bounds, in bytes, the results of pure plugins that are kept for
	// requests that repeat; default: 32 MiB. A negative value turns that off.
	ResultCache int64
	// Limits holds the defaults for every entry.
	Limits     Limits
	Profiles   map[string]Profile
	Server     ServerConfig
	Gateway    *GatewayConfig
	Kubernetes *KubernetesConfig

	path string // of the file that it was read from, for messages
}

// A Profile is a policy. The zero profile places on any candidate with room.
type Profile struct {
	Filters []Entry
	Scorers []Entry
	// Picker, if nil, is builtin:max-score.
	Picker *Entry
	// StrictSpec makes a key of a request's spec that no plugin reads an error, and not a warning.
	StrictSpec bool
}

// An Entry puts a plugin in a profile. It sets one of Plugin, Wasm and Native.
// Entries of one name in a profile are one plugin, configured once.
type Entry struct {
	// Plugin is "x" for x.wasm in the PluginDir, or "builtin:x".
	Plugin string
	// Wasm is a module's bytes. It needs a Name.
	Wasm []byte
	// Native runs in the program itself, without a sandbox or a deadline.
	Native *sdk.Plugin

	// Name stands for the plugin in explanations and metrics; default: its own.
	Name string
	// Config holds the plugin's settings as a JSON object.
	Config sdk.Config
	Limits Limits
	// SHA256, in hexadecimal, refuses a module with any other digest.
	SHA256  string
	OnError engine.OnError

	// The rest is for scorers, and is documented on [engine.Scoring].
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

// ParseConfig reads TOML. The path names it in errors, and relative paths in it
// start from the path's folder. The error tells of every key that is wrong, a
// line each; the configuration then holds the rest.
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

// problems collects all that is wrong with a configuration.
type problems struct {
	path string
	errs []error
}

// add notes an error, or each of several that are joined, under a key.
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
