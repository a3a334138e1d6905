package berth

import (
	"regexp"
	"strings"
)

// maxNesting limits how deeply tables and lists may be nested. It is checked before parsing,
// because the parser's time and memory grow with the square of the depth.
const maxNesting = 64

// tomlToken matches the characters that change the depth. It also matches whole strings and
// comments, so that the brackets and dots inside them are skipped.
var tomlToken = regexp.MustCompile(`(?s:""".*?"""|'''.*?''')|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|#.*|[][{}.,\n]`)

// tooDeep reports whether the text is nested deeper than maxNesting, and on which line. Each
// open bracket is one level, and so is each dot in a key: a.b = [[1]] is three deep.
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
		rest = rest[at[1]:]
		if depth > maxNesting {
			return 1 + strings.Count(text[:len(text)-len(rest)], "\n"), true
		}
	}
}
