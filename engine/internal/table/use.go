package table

// A Use is one resource of one candidate, in thousandths.
type Use struct {
	Stock
	// Used is taken outside Berth, and Reserved by all other reservations.
	Used, Reserved int64
	// Closed is set if the candidate takes no new work.
	Closed bool
}

// EachUse visits each resource of a page of the candidates, as [Reader.CandidateIDs] gives it.
// It returns the last id of the page, or "" if the page is empty.
func (r Reader) EachUse(after string, limit int, visit func(Use)) (last string) {
	var stocks []Stock
	for _, id := range r.CandidateIDs(after, limit) {
		record := r.table.records[id]
		stocks = record.appendStocks(stocks[:0])
		for _, s := range stocks {
			used := SaturatingSum(record.used.Get(s.Resource), record.outside.get(s.Resource))
			visit(Use{Stock: s, Used: used, Reserved: record.reserved.get(s.Resource), Closed: record.closed()})
		}
		last = id
	}
	return last
}
