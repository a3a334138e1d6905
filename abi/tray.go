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
	Asked  uint32
	Served int32
	List   [MaxOrders]Order
}

// An Order has the arguments of an import, and the result that the host writes.
type Order struct {
	Kind, Name, NameSize, Buffer, BufferSize uint32
	Result                                   int32
}
