package host

import (
	"unsafe"

	"github.com/berth-scheduler/berth/abi"
)

// tray(address)
func (c *hostCall) setTray() int32 {
	c.trayAt, c.hasTray = c.u32(0), true
	c.tray()
	return 0
}

func (c *hostCall) tray() *abi.Tray {
	return (*abi.Tray)(unsafe.Pointer(&c.span(c.trayAt, uint64(unsafe.Sizeof(abi.Tray{})))[0]))
}

// serveOrders runs before a hook. Orders were made by the call before, so they are served only if that was of the same hook.
func (c *hostCall) serveOrders() {
	tray, again := c.tray(), c.hook == c.lastHook
	c.lastHook, tray.Answer = c.hook, 0
	tray.Columns.Served, tray.Fields.Served = abi.Unsupported, abi.Unsupported
	if !again || c.hook != abi.HookFilter && c.hook != abi.HookScore && c.hook != abi.HookPick {
		return
	}
	// What a filter reads of load and metrics decides whether the cycle can lose a race, and what wakes a refused request.
	// So it is served only what has no such effect.
	filtering := c.hook == abi.HookFilter
	c.serve(&tray.Columns, func(kind uint32, name string, buffer []byte) (int32, bool) {
		if filtering && !abi.Column(kind).Coded() {
			return 0, false
		}
		return c.readColumn(abi.Column(kind), name, buffer), true
	})
	c.serve(&tray.Fields, func(kind uint32, name string, buffer []byte) (int32, bool) {
		if filtering && abi.Field(kind) != abi.FieldSpec {
			return 0, false
		}
		return c.readField(abi.Field(kind), name, buffer), true
	})
}

// serve stops at the first order that it may not serve, or whose buffer is too small.
func (c *hostCall) serve(orders *abi.Orders, read func(kind uint32, name string, buffer []byte) (result int32, allowed bool)) {
	served := int32(0)
	for i := range min(orders.Asked, abi.MaxOrders) {
		o := &orders.List[i]
		buffer := c.span(o.Buffer, uint64(o.BufferSize))
		result, allowed := read(o.Kind, c.intern(c.span(o.Name, uint64(o.NameSize))), buffer)
		if !allowed || int(result) > len(buffer) {
			break
		}
		o.Result = result
		served++
	}
	orders.Served = served
}

// takeFromTray runs after a hook.
func (c *hostCall) takeFromTray() {
	if tray := c.tray(); tray.Answer != 0 {
		c.answer(tray.Answer, c.span(tray.AnswerData, uint64(tray.AnswerSize)))
	}
}

// besideGuest runs a function that may abort while the guest is not running, when wazero is not there to recover.
func (in *instance) besideGuest(run func(*hostCall)) (err error) {
	defer func() {
		if err = in.aborted; err != nil {
			_ = recover()
		}
	}()
	run(in.hostCall(in.memory, nil))
	return nil
}
