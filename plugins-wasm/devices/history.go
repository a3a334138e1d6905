package devices

// maxFeeds is the most resources that the setting fed_by may list.
const maxFeeds = 4

// A feed has an amount for each resource of the setting fed_by.
type feed [maxFeeds]int64

// A task is what one member asks for.
type task struct {
	wants wants
	feed  feed
	// models has the models of device that it insists on. It is empty if any will do.
	models []string
	// weight is how many such members there were.
	weight float64
}

// historyLength is how many placed requests the mix is learned from. Older ones are forgotten.
const historyLength = 4096

// A history is the latest requests that were placed, in no order.
type history struct {
	tasks []task
	next  int // the place of the oldest, once the history is full
	// unlearned counts the tasks that have come since the mix was last worked out.
	unlearned int
}

// add reports whether it is time to work out the mix again. That is when a third of the history is new,
// because a new mix voids all the waste that has been remembered.
func (h *history) add(t task) (timeToLearn bool) {
	if len(h.tasks) < historyLength {
		h.tasks = append(h.tasks, t)
	} else {
		h.tasks[h.next], h.next = t, (h.next+1)%historyLength
	}
	if h.unlearned++; 3*h.unlearned < len(h.tasks) {
		return false
	}
	h.unlearned = 0
	return true
}
