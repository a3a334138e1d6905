package berth

import (
	"regexp"
	"strings"
)

// maxNesting is checked before parsing, as the parser's time and memory grow
// with the square of the depth.
const maxNesting = 64

// tomlToken matches strings and comments, so as to pass over them, and the
// characters that open, close or end a level.
var tomlToken = regexp.MustCompile(`(?s:""".*?"""|'''.*?''')|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|#.*|[][{}.,\n]`)

// tooDeep counts open brackets, and the dots of the keys that lead to them.
func tooDeep(text string) (line int, deep bool) {
	var outer []int // the depth at each open bracket
	base, depth := 0, 0
	for rest := text; ; {
		at := tomlToken.FindStringIndex(rest)
		if at == nil {
			return 0, false
		}
		switch rest[at[0]] {
		case '[', '{':
			outer = append(outer, base)
			depth++
			base = depth
		case ']', '}':
			if last := len(outer) - 1; last >= 0 {
				base, outer = outer[last], outer[:last]
			}
			depth = base
		case '.':
			depth++
		case ',', '\n':
			depth = base
		}
		if rest = rest[at[1]:]; depth > maxNesting {
			return 1 + strings.Count(text[:len(text)-len(rest)], "\n"), true
		}
	}
}
