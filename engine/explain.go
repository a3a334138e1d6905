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

// explain keeps the first round for those who asked.
func (c *cycle) explain() {
	if c.ranking != nil {
		c.rank(c.ranking)
	}
	if c.explaining {
		var own Ranking
		c.rank(&own)
		c.explanation = own.explanation()
	}
}
