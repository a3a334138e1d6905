package sdk

import (
	"unsafe"

	"github.com/berth-scheduler/berth/abi"
)

// Each call of the host costs a guest as much as scoring a hundred candidates. So the guest orders
// what one call has read for the next, and the host fills those slots before that call begins.

var tray abi.Tray

//go:wasmimport berth tray
//go:noescape
func importTray(address unsafe.Pointer) int32

func setUpTray() {
	b := &guest.batch
	b.Reset(hostSource{}, 0)
	b.columns.orders, b.request.fields.orders = &tray.Columns, &tray.Fields
	importTray(unsafe.Pointer(&tray))
}

// begin makes the guest's batch that of a new call.
func begin(n uint32) *Batch {
	b := &guest.batch
	b.restart(int(n))
	b.columns.served, b.request.fields.served = int(tray.Columns.Served), int(tray.Fields.Served)
	return b
}

// end must follow each call that has begun, because the orders point into the slots.
//
// The orders stand if the call has used just the slots that were served. After any other read, used is
// above served, which is then 0. In a call that the host doesn't serve at all, served is negative.
func end(err error) uint32 {
	if b := &guest.batch; err != nil || b.columns.used != b.columns.served || b.request.fields.used != b.request.fields.served {
		b.columns.order(!pausing(b))
		b.request.fields.order(true)
		return finish(err)
	}
	return uint32(abi.StatusOK)
}

// pausedCalls is how many calls are yet to order no columns.
var pausedCalls int

// pausing reports whether to order no columns. A long column that goes unused costs more than
// the order could save. So orders pause after a large call that did not read what was served.
func pausing(b *Batch) bool {
	const large, pause = 512, 64
	if b.n > large && tray.Columns.Asked > 0 && tray.Columns.Served >= 0 && b.columns.used != b.columns.served {
		pausedCalls = pause
	}
	pausedCalls = max(pausedCalls-1, 0)
	return pausedCalls > 0
}

// order asks for what the call has read, or for nothing.
func (ss *slots) order(wanted bool) {
	ss.giveUpServed()
	orders := ss.orders
	if orders.Asked = 0; orders.Served < 0 || !wanted {
		return
	}
	for i := range ss.all[:min(ss.used, abi.MaxOrders)] {
		s := &ss.all[i]
		orders.List[i] = abi.Order{
			Kind: s.kind, Name: uint32(uintptr(unsafe.Pointer(unsafe.StringData(s.name)))), NameSize: uint32(len(s.name)),
			Buffer: uint32(uintptr(address(s.memory))), BufferSize: size(s.memory),
		}
		orders.Asked++
	}
}

// leave puts values on the tray, unless there are none. They must be on the heap, and must stay as they are.
func leave[T any](kind abi.Answer, values []T) {
	if len(values) > 0 {
		tray.Answer, tray.AnswerData, tray.AnswerSize = kind, uint32(uintptr(address(values))), size(values)
	}
}
