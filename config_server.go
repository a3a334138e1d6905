package berth

import (
	"cmp"
	"time"
)

// ServerConfig is the [server] table, which docs/daemon.md explains. Only the daemon uses it;
// a [Scheduler] ignores it.
type ServerConfig struct {
	Listen          string        `toml:"listen"`
	StateDir        string        `toml:"state_dir"`
	Candidates      string        `toml:"candidates"`
	DecisionLog     string        `toml:"decision_log"`
	DecisionLogSize int64         `toml:"decision_log_size"`
	TokenFile       string        `toml:"token_file"`
	Insecure        bool          `toml:"insecure"`
	TLSCert         string        `toml:"tls_cert"`
	TLSKey          string        `toml:"tls_key"`
	MaxBody         int64         `toml:"max_body"`
	MaxConcurrent   int           `toml:"max_concurrent"`
	ReadTimeout     time.Duration `toml:"read_timeout"`
	DecisionTimeout time.Duration `toml:"decision_timeout"`
	DrainDelay      time.Duration `toml:"drain_delay"`
}

func readServer(t *table) ServerConfig {
	defer t.finish()
	return ServerConfig{
		Listen:          cmp.Or(t.text("listen"), "127.0.0.1:7070"),
		StateDir:        t.path("state_dir", "state"),
		Candidates:      t.path("candidates", ""),
		DecisionLog:     t.path("decision_log", ""),
		DecisionLogSize: cmp.Or(t.size("decision_log_size"), 256<<20),
		TokenFile:       t.path("token_file", ""),
		Insecure:        t.boolean("insecure"),
		TLSCert:         t.path("tls_cert", ""),
		TLSKey:          t.path("tls_key", ""),
		MaxBody:         cmp.Or(t.size("max_body"), 16<<20),
		MaxConcurrent:   cmp.Or(t.count("max_concurrent"), 256),
		ReadTimeout:     cmp.Or(t.duration("read_timeout"), 10*time.Second),
		DecisionTimeout: cmp.Or(t.duration("decision_timeout"), 10*time.Second),
		DrainDelay:      t.duration("drain_delay"),
	}
}
