package meter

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
	sectionDataCount
)

// What is imported or exported.
const (
	kindFunction = iota
	kindTable
	kindMemory
	kindGlobal
)

// The meter's globals, counted from the end of the module's own.
const (
	fuelGlobal = iota
	stackGlobal
	growthGlobal
	meterGlobals
)

// A rewriter copies a module section by section. It adds one type, one import
// and its globals, each at the end of its list. The import moves every function
// that the module defines up by one.
type rewriter struct {
	Module
	types                   []Signature
	functions               []uint32 // the type of each, imports first
	globals, mutableGlobals int
	work                    int64
	locals                  int
}

func (w *rewriter) sections(r *reader) {
	steps := []struct {
		id      byte
		rewrite func(*reader) []byte
		always  bool // the meter adds to it, so it is written even if the module has none
	}{
		{sectionType, w.typeSection, true},
		{sectionImport, w.importSection, true},
		{sectionFunction, w.functionSection, false},
		{sectionTable, w.tableSection, false},
		{sectionMemory, w.memorySection, false},
		{sectionGlobal, w.globalSection, true},
		{sectionExport, w.exportSection, true},
		{sectionStart, func(r *reader) []byte { return appendU32(nil, w.function(r)) }, false},
		{sectionElement, w.elementSection, false},
		{sectionDataCount, func(r *reader) []byte { return appendU32(nil, r.u32()) }, false},
		{sectionCode, w.codeSection, false},
		{sectionData, w.dataSection, false},
	}
	var names []byte
	skipCustom := func() {
		for len(r.data) > 0 && r.data[0] == sectionCustom {
			r.byte()
			// Only names are kept: DWARF's offsets would be wrong after the rewrite.
			if custom := (reader{r.sized()}); string(custom.sized()) == "name" {
				names = custom.data
			}
		}
	}
	for _, step := range steps {
		skipCustom()
		content := reader{[]byte{0}}
		if len(r.data) > 0 && r.data[0] == step.id {
			r.byte()
			content.data = r.sized()
		} else if !step.always {
			continue
		}
		w.Binary = appendSized(append(w.Binary, step.id), step.rewrite(&content))
		content.end()
	}
	if skipCustom(); len(r.data) > 0 {
		refuse("section %d is out of order, or not part of WebAssembly 2.0", r.data[0])
	}
	w.Binary = appendSized(append(w.Binary, sectionCustom), w.nameSection(&reader{names}))
}

// vector rewrites a list, which is to be followed by extra more entries.
func vector(r *reader, out []byte, extra uint32, entry func(out []byte) []byte) []byte {
	count := r.u32()
	out = appendU32(out, count+extra)
	for range count {
		out = entry(out)
	}
	return out
}

func (w *rewriter) tick() uint32 { return uint32(len(w.Imports)) }

func (w *rewriter) global(offset uint32) uint32 { return uint32(w.globals) + offset }

// function reads the index of a function, and returns its new one.
func (w *rewriter) function(r *reader) uint32 {
	return w.renumber(r.index("function", len(w.functions)))
}

func (w *rewriter) renumber(function uint32) uint32 {
	if function >= w.tick() {
		return function + 1
	}
	return function
}

func (w *rewriter) typeSection(r *reader) []byte {
	valueTypes := func() string {
		list := reader{r.sized()}
		types := string(list.data)
		if len(types) > maxSignature {
			refuse("a function type has %d parameters or results; the limit is %d", len(types), maxSignature)
		}
		for range len(types) {
			list.valueType()
		}
		return types
	}
	out := vector(r, nil, 1, func(out []byte) []byte {
		mark := r.data
		if form := r.byte(); form != typeFunction {
			refuse("type form 0x%02x is not part of WebAssembly 2.0", form)
		}
		w.types = append(w.types, Signature{valueTypes(), valueTypes()})
		return append(out, r.since(mark)...)
	})
	return append(out, typeFunction, 0, 0)
}

func (w *rewriter) importSection(r *reader) []byte {
	out := vector(r, nil, 1, func(out []byte) []byte {
		mark := r.data
		module, name := string(r.sized()), string(r.sized())
		if r.byte() != kindFunction {
			refuse("import %.80q is a memory, a table or a global; a plugin defines its own, and imports only functions", module+"."+name)
		}
		w.functions = append(w.functions, r.index("type", len(w.types)))
		w.Imports = append(w.Imports, Import{module, name, w.signature(w.tick())})
		return append(out, r.since(mark)...)
	})
	out = appendSized(appendSized(out, []byte(TickModule)), []byte(TickName))
	return appendU32(append(out, kindFunction), uint32(len(w.types)))
}

func (w *rewriter) signature(function uint32) Signature { return w.types[w.functions[function]] }

func (w *rewriter) functionSection(r *reader) []byte {
	return vector(r, nil, 0, func(out []byte) []byte {
		t := r.index("type", len(w.types))
		w.functions = append(w.functions, t)
		return appendU32(out, t)
	})
}

// tableSection gives every table a maximum, as the memory limit misses tables.
func (w *rewriter) tableSection(r *reader) []byte {
	tables := 0
	return vector(r, nil, 0, func(out []byte) []byte {
		element := r.valueType()
		initial, maximum := r.limits()
		if tables++; tables > maxTables || initial > maxTableEntries {
			refuse("table %d has %d entries; the limit is %d tables of %d", tables-1, initial, maxTables, maxTableEntries)
		}
		return appendU32(appendU32(append(out, element, 1), initial), min(maximum, maxTableEntries))
	})
}

func (w *rewriter) memorySection(r *reader) []byte {
	return vector(r, nil, 0, func(out []byte) []byte {
		mark := r.data
		w.MemoryPages, _ = r.limits()
		return append(out, r.since(mark)...)
	})
}

func (w *rewriter) globalSection(r *reader) []byte {
	out := vector(r, nil, meterGlobals, func(out []byte) []byte {
		w.globals++
		valueType, mutable := r.valueType(), r.byte()
		if w.mutableGlobals += int(min(mutable, 1)); w.mutableGlobals > maxMutableGlobals {
			refuse("the module has over %d mutable globals, which is the limit", maxMutableGlobals)
		}
		return w.constant(r, append(out, valueType, mutable))
	})
	for _, initial := range [meterGlobals]uint32{stackGlobal: StackBudget} { // with no fuel, so that the first function ticks
		const mutable = 1
		out = append(appendConst(append(out, typeI32, mutable), initial), opEnd)
	}
	return out
}

// constant copies a constant expression. It cannot read a global, as in
// WebAssembly 2.0 that would have to be an imported one.
func (w *rewriter) constant(r *reader, out []byte) []byte {
	mark := r.data
	switch op := r.byte(); op {
	case opRefFunc:
		out = appendU32(append(out, op), w.function(r))
	case opI32Const, opI64Const, opF32Const, opF64Const, opRefNull, opPrefixSIMD:
		skipImmediates(r, op)
		out = append(out, r.since(mark)...)
	default:
		refuse("opcode 0x%02x is not supported in a constant expression", op)
	}
	if r.byte() != opEnd {
		refuse("a constant expression has more than one instruction")
	}
	return append(out, opEnd)
}

func (w *rewriter) exportSection(r *reader) []byte {
	out := vector(r, nil, 2, func(out []byte) []byte {
		name, kind := r.sized(), r.byte()
		var index uint32
		switch kind {
		case kindFunction:
			index = r.index("function", len(w.functions))
			w.Exports[string(name)] = w.signature(index)
			index = w.renumber(index)
		case kindGlobal:
			index = r.index("global", w.globals)
		case kindMemory, kindTable:
			if index = r.u32(); kind == kindMemory && w.MemoryExport != "memory" {
				w.MemoryExport = string(name)
			}
		default:
			refuse("export kind %d is not part of WebAssembly 2.0", kind)
		}
		return appendU32(append(appendSized(out, name), kind), index)
	})
	out = appendU32(append(appendSized(out, []byte(StackExport)), kindGlobal), w.global(stackGlobal))
	return appendU32(append(appendSized(out, []byte(GrowthExport)), kindGlobal), w.global(growthGlobal))
}

func (w *rewriter) elementSection(r *reader) []byte {
	const inactive, explicitTable, expressions = 1, 2, 4
	return vector(r, nil, 0, func(out []byte) []byte {
		flags := r.index("element segment form", 8)
		out = appendU32(out, flags)
		if flags&inactive == 0 {
			if flags&explicitTable != 0 {
				out = appendU32(out, r.u32())
			}
			out = w.constant(r, out)
		}
		if flags&(inactive|explicitTable) != 0 {
			if flags&expressions != 0 {
				out = append(out, r.valueType())
			} else {
				out = append(out, r.byte())
			}
		}
		return vector(r, out, 0, func(out []byte) []byte {
			if flags&expressions != 0 {
				return w.constant(r, out)
			}
			return appendU32(out, w.function(r))
		})
	})
}

func (w *rewriter) dataSection(r *reader) []byte {
	const passive, explicitMemory = 1, 2
	return vector(r, make([]byte, 0, len(r.data)), 0, func(out []byte) []byte {
		form := r.index("data segment form", 3)
		out = appendU32(out, form)
		if form == explicitMemory {
			out = appendU32(out, r.u32())
		}
		if form != passive {
			out = w.constant(r, out)
		}
		return appendSized(out, r.sized())
	})
}

// nameSection keeps the names of functions, which stack traces show.
func (w *rewriter) nameSection(r *reader) []byte {
	const functionNames = 1
	out := appendSized(nil, []byte("name"))
	for len(r.data) > 0 {
		if id, names := r.byte(), (&reader{r.sized()}); id == functionNames {
			return appendSized(append(out, id), vector(names, nil, 0, func(out []byte) []byte {
				return appendSized(appendU32(out, w.renumber(names.u32())), names.sized())
			}))
		}
	}
	return out
}
