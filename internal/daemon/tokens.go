package daemon

import (
	"slices"

	"github.com/berth-scheduler/berth"
)

// refreshTokens puts the named tokens of a configuration in force, even if the rest of it has mistakes.
func (d *Daemon) refreshTokens(config berth.Config) error {
	// A file that is missing, or is not TOML, says nothing about tokens.
	// The earlier tables then stay, and their secrets can still be replaced or deleted.
	if config.Tokens != nil {
		d.tokenConfig = berth.Config{Tokens: config.Tokens, Queues: config.Queues}
	}
	for _, token := range d.tokenConfig.Tokens {
		d.watcher.Note(token.File)
	}
	before := d.access.TokenNames()
	err := d.access.SetNamedTokens(d.tokenConfig.Tokens, d.tokenConfig.Queues)
	after := d.access.TokenNames()
	if !slices.Equal(before, after) {
		d.logger.Info("these named tokens are accepted", "tokens", after)
	}
	if len(after) == 0 && d.access.HasNamedTokens() && d.settings.TokenFile == "" {
		d.logger.Warn("no token is left, so every call is refused; add a token, or restart the daemon to run without any")
	}
	return inFile(d.path, err)
}
