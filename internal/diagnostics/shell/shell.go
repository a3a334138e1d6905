// Package shell writes paths into the commands that a message suggests.
package shell

import (
	"regexp"
	"strings"
)

var plain = regexp.MustCompile(`^[\w./:@+-]+$`)

// Path returns a path in a form that a shell takes as one word, and a program doesn't take for a flag.
func Path(path string) string {
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	if plain.MatchString(path) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
