package engine

// An aspect is a part of a candidate that changes by itself.
type aspect uint8

const (
	aspectDescription aspect = iota
	aspectLoad
	aspectMetrics
	aspects
)

// A changeLog lists the latest rows in which one aspect changed, so that
// finding what is stale takes no pass over all rows.
type changeLog struct {
	rows  [1024]uint32
	count uint64
}

func (l *changeLog) add(row uint32) {
	l.rows[l.count%uint64(len(l.rows))] = row
	l.count++
}

// since visits the rows that changed since the count was as given, unless the
// log no longer reaches that far.
func (l *changeLog) since(count uint64, visit func(row uint32)) (complete bool) {
	if l.count-count > uint64(len(l.rows)) {
		return false
	}
	for ; count < l.count; count++ {
		visit(l.rows[count%uint64(len(l.rows))])
	}
	return true
}
