package abi

// MaxOrders is the most columns in a [Tray], and the most fields.
const MaxOrders = 8

// A Tray is a place in a guest's memory that spares it calls of the host. The guest lists there what it expects
// to read, and the host fills that in before the next call. The guest may leave one answer there too.
type Tray struct {
	Columns, Fields Orders
	// The host takes this answer when the hook returns StatusOK, unless its kind is 0.
	Answer                 Answer
	AnswerData, AnswerSize uint32
}

// Orders are calls of the import column, or of request, that the host makes ahead of time.
type Orders struct {
	// The guest sets Asked. Before each call of a hook, the host sets Served to how many of those it has
	// served, from the first on. It sets [Unsupported] if it would serve none in a call like this one.
	// The guest lowers Served to how many it has used.
	Asked  uint32
	Served int32
	List   [MaxOrders]Order
}

// An Order has the arguments of an import, and the result that the host writes.
type Order struct {
	Kind, Name, NameSize, Buffer, BufferSize uint32
	Result                                   int32
}

// An OrderSource is a [Source] that follows what a call reads. A host serves orders before it knows whether
// the guest will use them. It numbers them from 0, the columns' first, and the fields' from [MaxOrders].
type OrderSource interface {
	Source
	// SetAside says that all that was read since the last such call was for an order, and doesn't count yet.
	SetAside(order int)
	// CountAsRead says that the guest has used an order.
	CountAsRead(order int)
}
