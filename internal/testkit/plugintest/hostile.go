package plugintest

import (
	"strings"
	"testing"
)

// SlowToCompile assembles a filter with so many branches in one block. The
// compiler's time grows with more than their square.
func SlowToCompile(t testing.TB, branches int) []byte {
	t.Helper()
	return Misbehaving(t, "(block $out "+strings.Repeat("(br_if $out (local.get $n))", branches)+")", "")
}

// LargeToCompile assembles a filter with so many indirect calls, each of which takes the compiler kilobytes.
func LargeToCompile(t testing.TB, calls int) []byte {
	t.Helper()
	return Misbehaving(t, strings.Repeat("(call_indirect (type $nothing) (local.get $n))", calls), "(type $nothing (func)) (table 1 funcref)")
}
