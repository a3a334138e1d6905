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
	c.orderSource, _ = c.source.(abi.OrderSource)
	if again && c.orderSource != nil {
		c.columnsServed, c.fieldsServed = c.serve(&tray.Columns, 0), c.serve(&tray.Fields, abi.MaxOrders)
	}
}

// serve stops at the first order whose buffer is too small. It returns how many it has served.
func (c *hostCall) serve(orders *abi.Orders, first int) (served int) {
	for asked := int(min(orders.Asked, abi.MaxOrders)); served < asked; served++ {
		o := &orders.List[served]
		name, buffer := c.intern(c.span(o.Name, uint64(o.NameSize))), c.span(o.Buffer, uint64(o.BufferSize))
		var result int32
		if first == 0 {
			result = c.readColumn(abi.Column(o.Kind), name, buffer)
		} else {
			result = c.readField(abi.Field(o.Kind), name, buffer)
		}
		c.orderSource.SetAside(first + served)
		if o.Result = result; int(result) > len(buffer) {
			break
		}
	}
	orders.Served = int32(served)
	return served
}

// takeFromTray runs after a hook.
func (c *hostCall) takeFromTray() {
	tray := c.tray()
	for order := range min(int(tray.Columns.Served), c.columnsServed) {
		c.orderSource.CountAsRead(order)
	}
	for order := range min(int(tray.Fields.Served), c.fieldsServed) {
		c.orderSource.CountAsRead(abi.MaxOrders + order)
	}
	if tray.Answer != 0 && abi.Status(c.params[0]) == abi.StatusOK {
		c.answer(tray.Answer, c.span(tray.AnswerData, uint64(tray.AnswerSize)))
	}
}

// besideGuest runs a function that may abort while the guest is not running, when wazero is not there to recover.
// Any other panic is a mistake of the host's own, and goes on to the engine.
func (in *instance) besideGuest(run func(*hostCall)) (err error) {
	defer func() {
		if err = in.aborted; err != nil {
			_ = recover()
		}
	}()
	run(in.hostCall(in.memory, nil))
	return nil
}
