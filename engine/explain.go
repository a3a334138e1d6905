package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A cause is a reason for which a round has rejected candidates. Its text is
// put together only if someone will read it.
type cause struct {
	by, prefix, text string
	count            int
}

func (k cause) reason() string { return k.prefix + cmp.Or(oneLine(k.text), "rejected by "+k.by) }

type rejection struct {
	row   uint32
	cause int
}

// cause returns the number of a cause, for reject.
func (c *cycle) cause(by, prefix, text string) int {
	const recent = 16 // equal causes are merged in the end, so a short search will do
	for i := len(c.causes) - 1; i >= max(len(c.causes)-recent, 0); i-- {
		if k := &c.causes[i]; k.text == text && k.by == by && k.prefix == prefix {
			return i
		}
	}
	c.causes = append(c.causes, cause{by: by, prefix: prefix, text: text})
	return len(c.causes) - 1
}

func (c *cycle) reject(row uint32, cause int) {
	c.causes[cause].count++
	if c.explainingRound() {
		c.rejected = append(c.rejected, rejection{row, cause})
	}
}

// noneFits counts the candidates by the reason for their rejection, the commonest first.
func (c *cycle) noneFits() error {
	const shown = 8
	if c.considered == 0 {
		return refusal("there are no candidates")
	}
	var counts []named[int]
	index := map[string]int{}
	for _, k := range c.causes {
		if k.count == 0 {
			continue
		}
		reason := k.reason()
		if _, ok := index[reason]; !ok {
			index[reason], counts = len(counts), append(counts, named[int]{name: reason})
		}
		counts[index[reason]].value += k.count
	}
	slices.SortFunc(counts, func(a, b named[int]) int { return cmp.Or(b.value-a.value, cmp.Compare(a.name, b.name)) })
	var texts []string
	rest := c.considered
	for _, count := range counts[:min(len(counts), shown)] {
		texts, rest = append(texts, fmt.Sprintf("%d %s", count.value, count.name)), rest-count.value
	}
	if rest > 0 {
		texts = append(texts, fmt.Sprintf("%d for other reasons", rest))
	}
	return refusal(fmt.Sprintf("0 of %d candidates fit: %s", c.considered, strings.Join(texts, ", ")))
}

func (c *cycle) explain() *Explanation {
	c.table.mu.RLock()
	records := c.grid.records // rows keep their records, and records their ids
	verdicts := make([]Verdict, 0, len(c.rows)+len(c.rejected))
	for _, row := range c.rows {
		verdicts = append(verdicts, Verdict{ID: records[row].id})
	}
	slices.SortFunc(c.rejected, func(a, b rejection) int { return cmp.Compare(a.row, b.row) })
	for _, r := range c.rejected {
		verdicts = append(verdicts, Verdict{ID: records[r.row].id})
	}
	c.table.mu.RUnlock()

	survivors, rejected := verdicts[:len(c.rows)], verdicts[len(c.rows):]
	totals := slices.Clone(c.totals)
	for i := range survivors {
		survivors[i].Total, survivors[i].Scores = &totals[i], make(map[string]Score, len(c.scored))
		for _, s := range c.scored {
			score := Score{Score: s.scores[i], Weight: s.scorer.weight}
			if isFinite(s.raw[i]) {
				score.Raw = &s.raw[i]
			}
			survivors[i].Scores[s.scorer.Plugin] = score
		}
	}
	slices.SortStableFunc(survivors, func(a, b Verdict) int { return cmp.Compare(*b.Total, *a.Total) })
	reasons := make([]string, len(c.causes))
	for i, k := range c.causes {
		reasons[i] = k.reason()
	}
	for i, r := range c.rejected {
		rejected[i].RejectedBy, rejected[i].Reason = c.causes[r.cause].by, reasons[r.cause]
	}
	return &Explanation{Candidates: verdicts}
}
