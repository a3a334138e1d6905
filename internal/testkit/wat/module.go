package wat

import (
	"encoding/binary"
	"slices"
)

const (
	sectionCustom = iota
	sectionType
	sectionImport
	sectionFunction
	sectionTable
	sectionMemory
	sectionGlobal
	sectionExport
	sectionStart
	sectionElement
	sectionCode
	sectionData
)

var (
	valueTypes  = map[string]byte{"i32": 0x7f, "i64": 0x7e, "f32": 0x7d, "f64": 0x7c, "v128": 0x7b, "funcref": 0x70, "externref": 0x6f}
	exportKinds = map[string]byte{"func": 0, "table": 1, "memory": 2, "global": 3}
)

type module struct {
	spaces   map[string]space
	sections [sectionData + 1][][]byte
}

// Assemble turns the text of a module into its binary form. Imports come first.
func Assemble(text string) (_ []byte, err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case syntaxError:
			err = r.error
		default:
			panic(r)
		}
	}()
	top := parse(text)
	fields, ok := top.form("module")
	if !ok {
		fail("want (module …)")
	}
	m := module{spaces: map[string]space{}}
	for _, field := range fields {
		m.declare(field.list)
	}
	defined := map[string]int64{}
	for _, field := range fields {
		m.define(field.list, defined)
	}
	return m.encode(), nil
}

func (m *module) declare(field nodes) {
	kind := field.next().atom
	if kind == "import" {
		m.declare(field[len(field)-1].list)
		return
	}
	m.spaces[kind] = append(m.spaces[kind], field.atom("$"))
	if kind == "type" {
		signature, _ := field.form("func")
		m.add(sectionType, readSignature(&signature, new(space)))
	}
}

func (m *module) add(section int, entry []byte) {
	m.sections[section] = append(m.sections[section], entry)
}

func (m *module) define(field nodes, defined map[string]int64) {
	kind := field.next().atom
	if kind == "start" {
		m.add(sectionStart, unsigned(nil, m.spaces["func"].index(field.next())))
		return
	}
	field.atom("$")
	for export, ok := field.form("export"); ok; export, ok = field.form("export") {
		m.add(sectionExport, unsigned(append(sized(nil, export.next().text()), exportKinds[kind]), defined[kind]))
	}
	defined[kind]++
	switch kind {
	case "type":
	case "import":
		entry := append(sized(sized(nil, field.next().text()), field.next().text()), exportKinds["func"])
		signature, _ := field.form("func")
		signature.atom("$")
		m.add(sectionImport, unsigned(entry, m.typeUse(&signature, new(space))))
		defined["func"]++
	case "func":
		f := function{module: m}
		m.add(sectionFunction, unsigned(nil, m.typeUse(&field, &f.locals)))
		m.add(sectionCode, sized(nil, f.body(field)))
	case "memory":
		m.add(sectionMemory, limits(&field))
	case "table":
		size := limits(&field)
		m.add(sectionTable, append([]byte{valueType(field.next())}, size...))
	case "global":
		valueOrMut, mutable := field.form("mut")
		entry := []byte{0, 1}
		if !mutable {
			valueOrMut, entry[1] = nodes{field.next()}, 0
		}
		entry[0] = valueType(valueOrMut.next())
		m.add(sectionGlobal, append(entry, m.constant(field.next())...))
	case "elem":
		entry := unsigned(append([]byte{0}, m.constant(field.next())...), int64(len(field)))
		for _, name := range field {
			entry = unsigned(entry, m.spaces["func"].index(name))
		}
		m.add(sectionElement, entry)
	case "data":
		entry, content := append([]byte{0}, m.constant(field.next())...), ""
		for _, piece := range field {
			content += piece.text()
		}
		m.add(sectionData, sized(entry, content))
	default:
		fail("the field %q is not supported", kind)
	}
}

func (m *module) constant(expression node) []byte {
	f := function{module: m}
	f.instructions(nodes{expression})
	return append(f.code, opEnd)
}

func (m *module) typeUse(ns *nodes, locals *space) int64 {
	if named, ok := ns.form("type"); ok {
		readSignature(ns, locals)
		return m.spaces["type"].index(named.next())
	}
	signature := readSignature(ns, locals)
	index := slices.IndexFunc(m.sections[sectionType], func(t []byte) bool { return slices.Equal(t, signature) })
	if index < 0 {
		index = len(m.sections[sectionType])
		m.add(sectionType, signature)
	}
	return int64(index)
}

func readSignature(ns *nodes, locals *space) []byte {
	return sized(sized([]byte{0x60}, readTypes(ns, "param", locals)), readTypes(ns, "result", new(space)))
}

func readTypes(ns *nodes, keyword string, names *space) (types []byte) {
	for list, ok := ns.form(keyword); ok; list, ok = ns.form(keyword) {
		name := list.atom("$")
		for _, t := range list {
			types, *names = append(types, valueType(t)), append(*names, name)
		}
	}
	return types
}

func valueType(n node) byte {
	t, ok := valueTypes[n.atom]
	if !ok {
		fail("found %q; want a type", n.atom)
	}
	return t
}

func limits(ns *nodes) []byte {
	out := unsigned([]byte{0}, integer(ns.next().atom))
	if ns.startsWithIndex() {
		out[0] = 1
		out = unsigned(out, integer(ns.next().atom))
	}
	return out
}

func (m *module) encode() []byte {
	out := []byte("\x00asm\x01\x00\x00\x00")
	for id, entries := range m.sections {
		if id == sectionStart && len(entries) > 0 {
			out = sized(append(out, sectionStart), entries[0])
		} else if len(entries) > 0 {
			out = sized(append(out, byte(id)), vector(entries))
		}
	}
	var names [][]byte
	for i, name := range m.spaces["func"] {
		if name != "" {
			names = append(names, sized(unsigned(nil, int64(i)), name[1:]))
		}
	}
	const functionNames = 1
	return sized(append(out, sectionCustom), sized(append(sized(nil, "name"), functionNames), vector(names)))
}

func vector(entries [][]byte) []byte {
	return append(unsigned(nil, int64(len(entries))), slices.Concat(entries...)...)
}

func unsigned(out []byte, n int64) []byte { return binary.AppendUvarint(out, uint64(n)) }

func signed(out []byte, n int64) []byte {
	for ; n < -64 || n > 63; n >>= 7 {
		out = append(out, byte(n)|0x80)
	}
	return append(out, byte(n)&0x7f)
}

func sized[T string | []byte](out []byte, content T) []byte {
	return append(unsigned(out, int64(len(content))), content...)
}
