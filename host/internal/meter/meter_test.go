package meter_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/berth-scheduler/berth/host/internal/meter"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

// program writes a random module whose function "run" ends, and leaves its marks
// in its result and its memory.
type program struct {
	*rand.Rand
	function int
}

func (p *program) value(depth int) string {
	choice := p.IntN(10)
	if depth == 0 {
		choice = p.IntN(3)
	}
	switch choice {
	case 0:
		return fmt.Sprintf("(i32.const %d)", p.IntN(300)-100)
	case 1:
		return fmt.Sprintf("(local.get %d)", p.IntN(3))
	case 2:
		return "(global.get 0)"
	case 3:
		return "(i32.load " + p.small(depth-1) + ")"
	case 4:
		return fmt.Sprintf("(if (result i32) %s (then %s) (else %s))", p.value(depth-1), p.value(depth-1), p.value(depth-1))
	case 5:
		return fmt.Sprintf("(call %d %s)", p.IntN(p.function), p.value(depth-1))
	case 6:
		return fmt.Sprintf("(call_indirect (type 0) %s (i32.const %d))", p.value(depth-1), p.IntN(p.function))
	}
	return fmt.Sprintf("(i32.%s %s %s)", []string{"add", "mul", "xor", "lt_s", "sub", "rotl"}[p.IntN(6)], p.value(depth-1), p.value(depth-1))
}

func (p *program) small(depth int) string { return "(i32.and (i32.const 255) " + p.value(depth) + ")" }

// spend leaves the function once the module has looped often enough.
const spend = "(global.set 1 (i32.add (global.get 1) (i32.const 1))) (if (i32.gt_u (global.get 1) (i32.const 200)) (then (return (local.get 1))))"

func (p *program) statements(depth int) (text string) {
	for range 1 + p.IntN(3) {
		switch choice := p.IntN(5 + 3*min(depth, 1)); choice {
		case 0:
			text += fmt.Sprintf("(local.set %d %s)", p.IntN(3), p.value(2))
		case 1:
			text += "(global.set 0 " + p.value(2) + ")"
		case 2:
			text += "(i32.store " + p.small(1) + p.value(2) + ")"
		case 3:
			text += "(memory." + []string{"fill", "copy"}[p.IntN(2)] + p.small(1) + p.small(1) + p.small(1) + ")"
		case 4:
			text += "(local.set 1 (memory.grow (i32.and (i32.const 1) " + p.value(1) + ")))"
		case 5:
			text += "(loop " + spend + p.statements(depth-1) + "(br_if 0 " + p.value(1) + "))"
		case 6:
			text += "(block (br_if 0 " + p.value(1) + ")" + p.statements(depth-1) + ")"
		default:
			text += p.dispatch(depth - 1)
		}
	}
	return text
}

// dispatch is a loop of the shape that Go compiles to, with local 3 for its switch.
func (p *program) dispatch(depth int) string {
	cases := 2 + p.IntN(7)
	text := "(br_table"
	for range cases + 1 {
		text += fmt.Sprint(" ", p.IntN(cases))
	}
	text += " (local.get 3))"
	for i := range cases {
		goTo := fmt.Sprintf("(local.set 3 (i32.const %d)) (br $top)", p.IntN(cases+3)-1)
		text = fmt.Sprintf("(block %s) %s %s", text, spend, []string{"", p.statements(depth)}[p.IntN(2)])
		switch condition := p.small(0); p.IntN(12) {
		case 0:
			text += goTo
		case 1:
			text += fmt.Sprintf("(br_if %d %s)", p.IntN(cases-i+1), condition)
		case 2:
			text += fmt.Sprintf("(if %s (then (global.set 0 (i32.const %d)) %s))", condition, i, goTo)
		default:
			text += fmt.Sprintf("(if (i32.%s (i32.and (global.get 1) (i32.const %d))) (then %s))", []string{"eqz", "popcnt"}[p.IntN(2)], 1+p.IntN(7), goTo)
		}
	}
	return "(block (loop $top " + text + "))"
}

func randomModule(t testing.TB, seed uint64) []byte {
	p := program{Rand: rand.New(rand.NewPCG(seed, 0))}
	text := `(module (type (func (param i32) (result i32))) (import "test" "mix" (func (type 0))) (memory (export "memory") 1 3) (table 4 funcref) (elem (i32.const 0) 0 1 2 3)
		(global (mut i32) (i32.const 1)) (global (mut i32) (i32.const 0))`
	for p.function = 1; p.function < 4; p.function++ {
		export := map[int]string{3: `(export "run")`}[p.function]
		text += fmt.Sprintf("(func %s (type 0) (local i32 i32 i32) %s %s %s)", export, []string{"", p.dispatch(0), p.dispatch(1)}[p.IntN(3)], p.statements(p.IntN(3)), p.value(3))
	}
	return plugintest.Assemble(t, text+")")
}

var errStopped = errors.New("stopped by the meter")

type outcome struct {
	valid  bool
	result string
	memory []byte
}

// execute interprets a module: compiling thousands would take too long.
func execute(t *testing.T, module []byte, run bool) (o outcome, stopped bool) {
	ctx := context.Background()
	runtime := wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfigInterpreter().WithCoreFeatures(api.CoreFeaturesV2).WithMemoryLimitPages(4).WithDebugInfoEnabled(false))
	defer runtime.Close(ctx)
	compiled, err := runtime.CompileModule(ctx, module)
	if o.valid = err == nil; !o.valid || !run {
		return o, false
	}
	ticks := 0
	_, err = runtime.NewHostModuleBuilder("test").NewFunctionBuilder().WithFunc(func(x uint32) uint32 { return x*31 + 7 }).Export("mix").Instantiate(ctx)
	require.NoError(t, err)
	_, err = runtime.NewHostModuleBuilder(meter.TickModule).NewFunctionBuilder().WithFunc(func() {
		if ticks++; ticks > 3 {
			panic(errStopped)
		}
	}).Export(meter.TickName).Instantiate(ctx)
	require.NoError(t, err)

	instance, err := runtime.InstantiateModule(ctx, compiled, wazero.NewModuleConfig().WithName("").WithStartFunctions())
	if err != nil {
		o.result = "not started"
		return o, errors.Is(err, errStopped) || strings.Contains(err.Error(), "unreachable") || strings.Contains(err.Error(), "stack overflow")
	}
	if function := instance.ExportedFunction("run"); function != nil {
		results, err := function.Call(ctx, 5)
		trap, _, _ := strings.Cut(fmt.Sprint(err), "\n")
		o.result = fmt.Sprint(results, trap)
		stack := instance.ExportedGlobal(meter.StackExport)
		stopped = errors.Is(err, errStopped) || strings.Contains(trap, "stack overflow") || stack != nil && int32(stack.Get()) < 0
	}
	if len(compiled.ExportedMemories()) > 0 {
		memory, _ := instance.Memory().Read(0, instance.Memory().Size())
		o.memory = slices.Clone(memory)
	}
	return o, stopped
}

// withoutCustomSections drops what has no part in a module's meaning, and what
// the meter drops too.
func withoutCustomSections(module []byte) []byte {
	out := slices.Clone(module[:8])
	for rest := module[8:]; len(rest) > 0; {
		size, n := binary.Uvarint(rest[1:])
		if rest[0] != 0 {
			out = append(out, rest[:1+n+int(size)]...)
		}
		rest = rest[1+n+int(size):]
	}
	return out
}

// check reports whether the module ran to its end.
func check(t *testing.T, original []byte) bool {
	m, err := meter.Rewrite(original)
	if err != nil {
		return false
	}
	metered, stopped := execute(t, withoutCustomSections(m.Binary), true)
	plain, _ := execute(t, withoutCustomSections(original), metered.valid && !stopped)
	if metered.valid {
		require.True(t, plain.valid, "an invalid module became valid")
	}
	if !metered.valid || stopped {
		return false
	}
	require.Equal(t, plain, metered)
	return true
}

func TestAMeteredModuleComputesWhatTheOriginalDoes(t *testing.T) {
	for seed := range plugintest.Seeds(t, 500) {
		require.True(t, check(t, randomModule(t, seed)), "seed %d", seed)
	}
}

func TestADamagedModuleIsRefusedOrKeepsItsMeaning(t *testing.T) {
	ran := 0
	for seed := range plugintest.Seeds(t, 100) {
		module, r := randomModule(t, seed), rand.New(rand.NewPCG(seed, 1))
		for range 50 {
			damaged := slices.Clone(module)
			if at := r.IntN(len(damaged)); r.IntN(2) == 0 {
				damaged[at]++
			} else {
				damaged[at] = byte(r.IntN(256))
			}
			if check(t, damaged) {
				ran++
			}
		}
	}
	assert.Greater(t, ran, 500)
}

func FuzzRewrite(f *testing.F) {
	for seed := range uint64(20) {
		f.Add(randomModule(f, seed))
	}
	f.Add(plugintest.Misbehaving(f, "(drop (table.grow 0 (ref.func $filter) (i32.const 1)))", "(table 1 funcref) (start $s) (func $s)"))
	f.Fuzz(func(t *testing.T, module []byte) { check(t, module) })
}

func TestWhatTheRewriteWouldMakeValidIsRefused(t *testing.T) {
	for fields, want := range map[string]string{
		"(func (call 1))":                                      "function 1 does not exist",
		"(func (drop (ref.func 1)))":                           "function 1 does not exist",
		"(func) (start 1)":                                     "function 1 does not exist",
		"(table 1 funcref) (elem (i32.const 0) 0)":             "function 0 does not exist",
		"(func (global.set 0 (i32.const 9)))":                  "global 0 does not exist",
		"(func (local i32) (local.set 1 (i32.const 9)))":       "local 1 does not exist",
		"(table 1 funcref) (func (call_indirect (type 1)))":    "type 1 does not exist",
		"(table 131073 funcref)":                               "the limit is 8 tables of 131072",
		"(func (local" + strings.Repeat(" i32", 10_001) + "))": "over 10000 locals",
		"(func (local" + strings.Repeat(" i32", 5000) + ")" + strings.Repeat("(block)", 1000) + ")":                 "past what can be compiled",
		"(func (local" + strings.Repeat(" i32", 1000) + ")" + strings.Repeat("(br_if 0 (local.get 0))", 2000) + ")": "past what can be compiled",
		strings.Repeat("(func (local"+strings.Repeat(" i32", 500)+")"+strings.Repeat("(call 0)", 1000)+")", 7):      "past what can be compiled",
		strings.Repeat("(global (mut i32) (i32.const 0))", 257):                                                     "over 256 mutable globals",
	} {
		_, err := meter.Rewrite(plugintest.Assemble(t, "(module "+fields+")"))
		assert.ErrorContains(t, err, want)
	}
}

func TestUnknownOpcodesAreRefused(t *testing.T) {
	for _, code := range []string{"\x06\x40\x0b", "\x12\x00", "\xfe\x03\x00", "\xfc\x12", "\xfd\x80\x02", "\xfc\x80\x00"} {
		body := "\x00" + code + "\x0b"
		module := fmt.Sprintf("\x00asm\x01\x00\x00\x00\x01\x04\x01\x60\x00\x00\x03\x02\x01\x00\x0a%c\x01%c%s", len(body)+2, len(body), body)
		_, err := meter.Rewrite([]byte(module))
		assert.ErrorContains(t, err, "opcode", "%q", code)
	}
}

func TestTheVersionCoversEveryFileOfTheMeter(t *testing.T) {
	files, err := filepath.Glob("*.go")
	require.NoError(t, err)
	for _, file := range files {
		if !strings.HasSuffix(file, "_test.go") && file != "version.go" {
			content, err := os.ReadFile(file)
			require.NoError(t, err)
			assert.True(t, bytes.Contains(meter.Version(), content), file)
		}
	}
}
