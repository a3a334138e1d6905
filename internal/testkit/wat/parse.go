// Package wat assembles WebAssembly's text format, for tests: they need no tool
// but Go, and no binary is committed. It knows the part of the format that they
// use, and leaves validation to whoever loads the result.
package wat

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A node is an atom, or a list of nodes.
type node struct {
	atom string
	list nodes
}

type nodes []node

var token = regexp.MustCompile(`;;.*|"(?:[^"\\]|\\.)*"|[()]|[^\s()]+`)

func parse(text string) nodes {
	open := []nodes{nil}
	for _, t := range token.FindAllString(text, -1) {
		last := len(open) - 1
		switch {
		case strings.HasPrefix(t, ";;"):
		case t == "(":
			open = append(open, nodes{})
		case t != ")":
			open[last] = append(open[last], node{atom: t})
		case last == 0:
			fail("a parenthesis closes nothing")
		default:
			open = append(open[:last-1], append(open[last-1], node{list: open[last]}))
		}
	}
	if len(open) > 1 {
		fail("a parenthesis is never closed")
	}
	return open[0]
}

type syntaxError struct{ error }

func fail(format string, args ...any) { panic(syntaxError{fmt.Errorf("wat: "+format, args...)}) }

func (ns *nodes) next() node {
	if len(*ns) == 0 {
		fail("a list ends too early")
	}
	n := (*ns)[0]
	*ns = (*ns)[1:]
	return n
}

// atom takes the next node if it is an atom with the prefix.
func (ns *nodes) atom(prefix string) string {
	if len(*ns) == 0 || (*ns)[0].atom == "" || !strings.HasPrefix((*ns)[0].atom, prefix) {
		return ""
	}
	return ns.next().atom
}

// form takes the next node if it is a list that starts with the keyword.
func (ns *nodes) form(keyword string) (rest nodes, ok bool) {
	if len(*ns) == 0 || len((*ns)[0].list) == 0 || (*ns)[0].list[0].atom != keyword {
		return nil, false
	}
	return ns.next().list[1:], true
}

// startsWithIndex reports whether a name or a number comes next.
func (ns *nodes) startsWithIndex() bool {
	return len(*ns) > 0 && (*ns)[0].atom != "" && strings.ContainsAny((*ns)[0].atom[:1], "$0123456789")
}

var escape = regexp.MustCompile(`\\([0-9a-fA-F]{2}|.)`)

func (n node) text() string {
	if !strings.HasPrefix(n.atom, `"`) {
		fail("found %q; want a string", n.atom)
	}
	return escape.ReplaceAllStringFunc(n.atom[1:len(n.atom)-1], func(e string) string {
		if b, err := strconv.ParseUint(e[1:], 16, 8); err == nil {
			return string([]byte{byte(b)})
		}
		return strings.NewReplacer("n", "\n", "t", "\t").Replace(e[1:])
	})
}

func integer(atom string) int64 {
	if n, err := strconv.ParseInt(atom, 0, 64); err == nil {
		return n
	}
	n, err := strconv.ParseUint(atom, 0, 64)
	if err != nil {
		fail("found %q; want an integer", atom)
	}
	return int64(n)
}

// A space numbers the functions, globals or other things of one kind.
type space []string

func (s space) index(n node) int64 {
	if !strings.HasPrefix(n.atom, "$") {
		return integer(n.atom)
	}
	for i, name := range s {
		if name == n.atom {
			return int64(i)
		}
	}
	fail("%s is not defined", n.atom)
	return 0
}
