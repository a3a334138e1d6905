package host

import (
	"context"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/host/internal/meter"
)

// A hostFunction is one that a guest may import. Each does bounded work.
type hostFunction struct {
	signature meter.Signature
	run       func(*hostCall) int32
}

func returnsI32(params string, run func(*hostCall) int32) hostFunction {
	return hostFunction{meter.Signature{Params: params, Results: i32}, run}
}

var importModules = map[string]map[string]hostFunction{
	abi.ImportModule: {
		"column":   returnsI32(i32s(5), (*hostCall).column),
		"members":  returnsI32(i32s(8), (*hostCall).members),
		"code":     returnsI32(i32s(5), (*hostCall).codeOf),
		"text":     returnsI32(i32s(6), (*hostCall).textOf),
		"request":  returnsI32(i32s(5), (*hostCall).request),
		"answer":   returnsI32(i32s(3), (*hostCall).takeAnswer),
		"tray":     returnsI32(i32s(1), (*hostCall).setTray),
		"evaluate": returnsI32(i32s(5), (*hostCall).evaluate),
		"vector":   returnsI32(i32s(8), (*hostCall).vector),
		"parse":    returnsI32(i32s(4), (*hostCall).parse),
		"log":      {meter.Signature{Params: i32s(3)}, (*hostCall).log},
	},
	wasiModule: wasiFunctions,
}

func provideImports(ctx context.Context, runtime wazero.Runtime) error {
	for module, functions := range importModules {
		builder := runtime.NewHostModuleBuilder(module)
		for name, f := range functions {
			builder.NewFunctionBuilder().WithGoModuleFunction(&f, []byte(f.signature.Params), []byte(f.signature.Results)).Export(name)
		}
		if _, err := builder.Instantiate(ctx); err != nil {
			return err
		}
	}
	tick := api.GoModuleFunc(func(ctx context.Context, module api.Module, _ []uint64) {
		in := caller(ctx)
		if in.module == nil {
			in.bind(module)
		}
		in.tick()
	})
	_, err := runtime.NewHostModuleBuilder(meter.TickModule).NewFunctionBuilder().WithGoModuleFunction(tick, nil, nil).Export(meter.TickName).Instantiate(ctx)
	return err
}

func caller(ctx context.Context) *instance {
	in, _ := ctx.Value(instanceKey{}).(*instance)
	return in
}

// Call implements api.GoModuleFunction.
func (f *hostFunction) Call(ctx context.Context, module api.Module, stack []uint64) {
	in := caller(ctx)
	if in.hostCalls++; in.hostCalls%hostCallsPerTick == 0 {
		in.tick()
	}
	result := f.run(in.hostCall(module.Memory(), stack))
	if f.signature.Results != "" {
		stack[0] = api.EncodeI32(result)
	}
}

// column(kind, name, name_len, buffer, size)
func (c *hostCall) column() int32 { return c.readColumn(abi.Column(c.u32(0)), c.text(1), c.bytes(3)) }

func (c *hostCall) readColumn(kind abi.Column, name string, buffer []byte) int32 {
	form := kind.Form()
	switch {
	case form == abi.FormUnknown:
		return abi.Unsupported
	case c.source == nil:
		return abi.Absent
	case kind == abi.ColumnSet && len(buffer) < 4*c.n:
		// The guest only wants the size, which takes a buffer to learn.
		c.buffer = resize(c.buffer, 4*c.n)
		return 4 * int32(c.source.Uint32s(kind, name, view[uint32](c.buffer)))
	case form == abi.FormUint32 && len(buffer) < 4*c.n:
		return 4 * int32(c.n)
	case kind == abi.ColumnSet:
		return 4 * int32(c.source.Uint32s(kind, name, view[uint32](buffer)))
	case form == abi.FormUint32:
		return 4 * int32(c.source.Uint32s(kind, name, view[uint32](buffer)[:c.n]))
	case len(buffer) < 8*c.n:
	case form == abi.FormFloat64:
		c.source.Float64s(kind, name, view[float64](buffer)[:c.n])
	default:
		c.source.Int64s(kind, name, view[int64](buffer)[:c.n])
	}
	return 8 * int32(c.n)
}

func resize(buffer []byte, n int) []byte { return append(buffer[:0], make([]byte, n)...) }

// members(over, over_len, label, label_len, value, value_len, buffer, size)
func (c *hostCall) members() int32 {
	query, buffer := abi.MemberQuery{Over: c.text(0), Label: c.text(2), Value: c.text(4)}, c.bytes(6)
	if c.source == nil {
		return abi.Absent
	}
	if len(buffer) >= 4*c.n {
		c.source.Members(query, view[uint32](buffer)[:c.n])
	}
	return 4 * int32(c.n)
}

// code(kind, name, name_len, text, text_len)
func (c *hostCall) codeOf() int32 {
	kind, name, text := abi.Column(c.u32(0)), c.text(1), c.text(3)
	if !kind.Coded() {
		return abi.Unsupported
	}
	if c.source != nil {
		if code, ok := c.source.Code(kind, name, text); ok {
			return int32(code)
		}
	}
	return abi.Absent
}

// text(kind, name, name_len, code, buffer, size)
func (c *hostCall) textOf() int32 {
	kind, name, code, buffer := abi.Column(c.u32(0)), c.text(1), c.u32(3), c.bytes(4)
	if !kind.Coded() {
		return abi.Unsupported
	}
	if c.source != nil {
		if text, ok := c.source.Text(kind, name, code); ok {
			return offer(buffer, text)
		}
	}
	return abi.Absent
}

// request(field, name, name_len, buffer, size)
func (c *hostCall) request() int32 { return c.readField(abi.Field(c.u32(0)), c.text(1), c.bytes(3)) }

func (c *hostCall) readField(field abi.Field, name string, buffer []byte) int32 {
	switch {
	case !field.Known():
		return abi.Unsupported
	case field == abi.FieldConfig && len(c.config) > 0:
		return offer(buffer, c.config)
	case c.source != nil:
		var ok bool
		if c.buffer, ok = c.source.AppendField(c.buffer[:0], field, name); ok {
			return offer(buffer, c.buffer)
		}
	}
	return abi.Absent
}

// offer returns the length of a value, and copies it if it fits.
func offer[T ~string | ~[]byte](buffer []byte, value T) int32 {
	if len(value) <= len(buffer) {
		copy(buffer, value)
	}
	return int32(len(value))
}

// answer(kind, data, size)
func (c *hostCall) takeAnswer() int32 {
	if !c.answer(abi.Answer(c.u32(0)), c.bytes(1)) {
		return abi.Unsupported
	}
	return 0
}

// log(level, text, text_len)
func (c *hostCall) log() int32 {
	says(c.owner.log, abi.LogLevel(c.u32(0)), c.bytes(1))
	return 0
}
