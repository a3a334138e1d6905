package simulate

// departures is a heap, with the next to leave first. An arrival knows its place, so that a victim can be taken out.
type departures []*arrival

func (d departures) Len() int           { return len(d) }
func (d departures) Less(i, j int) bool { return d[i].leaves < d[j].leaves }

func (d departures) Swap(i, j int) {
	d[i], d[j] = d[j], d[i]
	d[i].departure, d[j].departure = i, j
}

func (d *departures) Push(value any) {
	v, _ := value.(*arrival)
	v.departure, *d = len(*d), append(*d, v)
}

func (d *departures) Pop() any {
	last := (*d)[len(*d)-1]
	*d = (*d)[:len(*d)-1]
	return last
}

func (d departures) has(v *arrival) bool { return v.departure < len(d) && d[v.departure] == v }
