package wat

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"strings"
)

const (
	opElse = 0x05
	opEnd  = 0x0b
)

// opcodes is built from runs of consecutive instructions.
var opcodes = func() map[string][]byte {
	const (
		intCompare   = "eqz eq ne lt_s lt_u gt_s gt_u le_s le_u ge_s ge_u"
		floatCompare = "eq ne lt gt le ge"
		intMath      = "clz ctz popcnt add sub mul div_s div_u rem_s rem_u and or xor shl shr_s shr_u rotl rotr"
		floatMath    = "abs neg ceil floor trunc nearest sqrt add sub mul div min max copysign"
	)
	all := map[string][]byte{}
	run := func(prefix, names string, first ...byte) {
		for i, name := range strings.Fields(names) {
			all[prefix+name] = slices.Clone(first)
			all[prefix+name][len(first)-1] += byte(i)
		}
	}
	run("", "unreachable nop block loop if", 0x00)
	run("", "br br_if br_table return call call_indirect", 0x0c)
	run("", "drop select", 0x1a)
	run("", "local.get local.set local.tee global.get global.set", 0x20)
	run("", "i32.load i64.load f32.load f64.load i32.load8_s i32.load8_u", 0x28)
	run("", "i32.store i64.store f32.store f64.store i32.store8", 0x36)
	run("", "memory.size memory.grow i32.const i64.const f32.const f64.const", 0x3f)
	run("i32.", intCompare, 0x45)
	run("i64.", intCompare, 0x50)
	run("f64.", floatCompare, 0x61)
	run("i32.", intMath, 0x67)
	run("i64.", intMath, 0x79)
	run("f64.", floatMath, 0x99)
	run("i32.", "wrap_i64", 0xa7)
	run("i64.", "extend_i32_s extend_i32_u", 0xac)
	run("f64.", "convert_i32_s convert_i32_u convert_i64_s convert_i64_u", 0xb7)
	run("", "ref.null ref.is_null ref.func", 0xd0)
	run("", "memory.copy memory.fill", 0xfc, 10)
	run("", "table.grow table.size table.fill", 0xfc, 15)
	return all
}()

type function struct {
	*module
	locals space
	labels space // the innermost first
	code   []byte
}

func (f *function) body(ns nodes) []byte {
	var locals [][]byte
	for _, t := range readTypes(&ns, "local", &f.locals) {
		locals = append(locals, []byte{1, t})
	}
	f.instructions(ns)
	return append(append(vector(locals), f.code...), opEnd)
}

// instructions assembles instructions in their folded form.
func (f *function) instructions(ns nodes) {
	for _, n := range ns {
		if n.atom != "" {
			fail("found %q; want an instruction in parentheses", n.atom)
		}
		rest := n.list
		name := rest.next().atom
		opcode, ok := opcodes[name]
		switch {
		case !ok:
			fail("the instruction %q is not supported", name)
		case name == "block" || name == "loop" || name == "if":
			f.block(name, rest)
		default:
			instruction := f.immediates(slices.Clone(opcode), name, &rest)
			f.instructions(rest)
			f.code = append(f.code, instruction...)
		}
	}
}

func (f *function) block(name string, rest nodes) {
	const noResult = 0x40
	label := rest.atom("$")
	result := append(readTypes(&rest, "result", new(space)), noResult)[0]
	var otherwise nodes
	for name == "if" {
		if then, ok := rest.form("then"); ok {
			otherwise, _ = rest.form("else")
			rest = then
			break
		}
		f.instructions(nodes{rest.next()})
	}
	f.code, f.labels = append(f.code, opcodes[name][0], result), slices.Insert(f.labels, 0, label)
	if f.instructions(rest); len(otherwise) > 0 {
		f.code = append(f.code, opElse)
		f.instructions(otherwise)
	}
	f.code, f.labels = append(f.code, opEnd), f.labels[1:]
}

func (f *function) immediates(out []byte, name string, rest *nodes) []byte {
	kind, verb, _ := strings.Cut(name, ".")
	switch {
	case name == "br" || name == "br_if":
		return unsigned(out, f.labels.index(rest.next()))
	case name == "br_table":
		var labels [][]byte
		for rest.startsWithIndex() {
			labels = append(labels, unsigned(nil, f.labels.index(rest.next())))
		}
		return append(unsigned(out, int64(len(labels)-1)), slices.Concat(labels...)...)
	case name == "call" || name == "ref.func":
		return unsigned(out, f.spaces["func"].index(rest.next()))
	case name == "call_indirect":
		return append(unsigned(out, f.typeUse(rest, new(space))), 0)
	case name == "ref.null":
		return append(out, valueTypes[rest.next().atom+"ref"])
	case kind == "local":
		return unsigned(out, f.locals.index(rest.next()))
	case kind == "global" || kind == "table":
		return unsigned(out, f.spaces[kind].index(rest.next()))
	case name == "memory.copy":
		return append(out, 0, 0)
	case kind == "memory":
		return append(out, 0)
	case verb == "const":
		return constant(out, kind, rest.next().atom)
	case strings.HasPrefix(verb, "load") || strings.HasPrefix(verb, "store"):
		alignment := map[string]byte{"32": 2, "64": 3}[kind[1:]]
		if strings.Contains(verb, "8") {
			alignment = 0
		}
		return unsigned(append(out, alignment), integer(cmp.Or(strings.TrimPrefix(rest.atom("offset="), "offset="), "0")))
	}
	return out
}

func constant(out []byte, kind, atom string) []byte {
	switch kind {
	case "i32":
		return signed(out, int64(int32(integer(atom))))
	case "i64":
		return signed(out, integer(atom))
	}
	x, err := strconv.ParseFloat(atom, 64)
	if err != nil {
		fail("found %q; want a number", atom)
	}
	if kind == "f32" {
		return binary.LittleEndian.AppendUint32(out, math.Float32bits(float32(x)))
	}
	return binary.LittleEndian.AppendUint64(out, math.Float64bits(x))
}
