// Package meter rewrites a WebAssembly module so that it can be stopped, and so
// that it cannot take more table or stack than a fixed bound.
//
// The rewritten code counts fuel down at function entries and loop headers, by
// the number of instructions that follow, and at bulk operations by their size.
// When the fuel is spent it calls an imported function, which may trap.
//
// This is a security boundary. The meter refuses what it does not understand,
// and any index that the rewrite would turn from invalid to valid. All other
// validation is the runtime's.
package meter

import (
	"bytes"
	"errors"
	"fmt"
)

// What a metered module imports and exports beyond the original.
const (
	// TickModule and TickName name a function of type () -> () that is called
	// whenever the fuel is spent, and before the first instruction of all.
	TickModule = "berth:meter"
	TickName   = "tick"
	// StackExport is an i32 global that the host sets to StackBudget before
	// each call. It is negative after a trap for want of stack.
	StackExport = "berth:stack"
	// GrowthExport is an i32 global with the result of the last memory.grow.
	GrowthExport = "berth:growth"
)

// StackBudget bounds the sum of the estimated frames of a call stack, in bytes.
const StackBudget = 8 << 20

const (
	// quantum is the fuel between ticks, in instructions: about 0.1 ms of most code.
	quantum = 1 << 18

	maxTables       = 8
	maxTableEntries = 1 << 17
	maxSignature    = 128 // parameters, or results
	maxBodyBytes    = 2 << 20
	// The size of a file bounds neither the compiler's memory, which grows with a
	// function's variables (locals and mutable globals) times its joins (blocks,
	// branches and calls), nor its time, which grows with variables² × joins.
	maxLocals         = 10_000
	maxModuleLocals   = 2_000_000
	maxMutableGlobals = 256
	maxFunctionCells  = 1_000_000
	maxModuleWork     = 1_500_000_000
)

// A Signature is the type of a function: one byte of the binary format per value.
type Signature struct{ Params, Results string }

// An Import is a function that the original module imports.
type Import struct {
	Module, Name string
	Signature    Signature
}

// A Module is a metered module, and what the original showed of itself.
type Module struct {
	Binary  []byte `json:"-"`
	Imports []Import
	// Exports holds the exported functions.
	Exports map[string]Signature
	// MemoryExport is a name under which the memory is exported, "memory" for
	// preference, and MemoryPages is its size at the start.
	MemoryExport string
	MemoryPages  uint32
}

// refusal is the panic that carries an error up to Rewrite, as checking each
// byte that is read would bury the logic.
type refusal struct{ error }

func refuse(format string, args ...any) { panic(refusal{fmt.Errorf(format, args...)}) }

const header = "\x00asm\x01\x00\x00\x00"

// Rewrite meters a module in the binary format of WebAssembly 2.0.
func Rewrite(original []byte) (m *Module, err error) {
	if !bytes.HasPrefix(original, []byte(header)) {
		return nil, errors.New("not a WebAssembly module: want a binary that starts with \\0asm and version 1")
	}
	defer func() {
		switch r := recover().(type) {
		case nil:
		case refusal:
			m, err = nil, r.error
		default:
			panic(r)
		}
	}()
	w := rewriter{Module: Module{Exports: map[string]Signature{}}}
	w.Binary = append(make([]byte, 0, len(original)+len(original)/4), header...)
	w.sections(&reader{data: original[len(header):]})
	return &w.Module, nil
}
