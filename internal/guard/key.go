package guard

import (
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/berth-scheduler/berth/internal/input"
)

// A Key is a secret in a file, which the daemon shows to another server. It can be read again while it is in use.
type Key struct {
	// Setting names the setting that gave the path, for errors. Without a path, there is no key.
	Setting, Path string
	text          atomic.Pointer[string]
}

// Text returns "" if there is no key.
func (k *Key) Text() string {
	if text := k.text.Load(); text != nil {
		return *text
	}
	return ""
}

// Files lists the path that Refresh reads.
func (k *Key) Files() []string { return []string{k.Path} }

// Refresh reads the file. If that fails, the previous key stays in use.
func (k *Key) Refresh() error {
	if k.Path == "" {
		return nil
	}
	text, err := readSecret(k.Setting, k.Path)
	if err == nil {
		k.text.Store(&text)
	}
	return err
}

func readSecret(setting, path string) (string, error) {
	text, err := input.Text(path, 4096)
	if err != nil {
		return "", fmt.Errorf("%s: %w", setting, err)
	}
	secret := strings.TrimSpace(text)
	if secret == "" || strings.ContainsFunc(secret, func(r rune) bool { return r < ' ' || r > '~' }) {
		return "", fmt.Errorf("%s: %s holds no token; want one line of ASCII, as from: openssl rand -hex 32", setting, path)
	}
	return secret, nil
}
