// Package dump reads nodes and pods as kubectl prints them, and returns them as candidates or as
// requests. It converts them with package objects, as the mirror does, so that a policy sees a
// saved cluster as it would see the live one.
//
// Items are read one at a time, and only what the result needs is kept of each.
package dump

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/internal/input"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// Command prints what this package reads.
const Command = "kubectl get nodes,pods -A -o json"

const (
	nodeKind    = "Node"
	podKind     = "Pod"
	unknownKind = "without a kind"
)

// A cluster is what is kept of a file's nodes and pods, by name. If an object appears twice, as
// when a file was appended to, the later one counts.
type cluster[P any] struct {
	nodes map[string]*corev1.Node
	pods  map[string]P
	notes noteList

	stream   *input.Stream
	keep     func(*corev1.Pod) P
	skipped  map[string]int // by kind
	repeated int
}

// A noteList has lines for standard error.
type noteList []string

func (n *noteList) add(format string, args ...any) { *n = append(*n, fmt.Sprintf(format, args...)) }

// read reads every document of a file. Of each pod, it keeps what keep returns.
func read[P any](r io.Reader, keep func(*corev1.Pod) P) (*cluster[P], error) {
	c := &cluster[P]{nodes: map[string]*corev1.Node{}, pods: map[string]P{}, stream: input.NewStream(r), keep: keep, skipped: map[string]int{}}
	for documents := 0; ; documents++ {
		more, err := c.stream.More()
		switch {
		case err != nil:
			return nil, err
		case !more && documents == 0:
			return nil, input.AtLine(1, errors.New("it is empty; want the output of "+Command))
		case !more:
			c.noteUnused()
			return c, nil
		}
		if err := c.readDocument(); err != nil {
			return nil, err
		}
	}
}

func (c *cluster[P]) noteUnused() {
	var kinds []string
	for _, kind := range slices.Sorted(maps.Keys(c.skipped)) {
		kinds = append(kinds, fmt.Sprintf("%d %.100s", c.skipped[kind], kind))
	}
	if kinds != nil {
		c.notes.add("skipped what is neither a node nor a pod: %s", strings.Join(kinds, ", "))
	}
	if c.repeated > 0 {
		c.notes.add("warning: the file repeats nodes or pods (repeats: %d); the last of each counts", c.repeated)
	}
}

func (c *cluster[P]) readDocument() error {
	switch c.stream.Peek() {
	case '[':
		return c.readItems("")
	case '{':
		return c.readListOrItem()
	}
	return input.AtLine(c.stream.Line(), errors.New("this is not JSON, but perhaps YAML, a table or a compressed file; use -o json, as in "+Command))
}

// readListOrItem reads key by key, because kubectl prints a list's kind after its items.
func (c *cluster[P]) readListOrItem() error {
	line := c.stream.Line()
	if _, err := c.stream.Token(); err != nil {
		return err
	}
	fields, isList := map[string]jsontext.Value{}, false
	for c.stream.Peek() != '}' {
		key, err := c.stream.Token()
		if err != nil {
			return err
		}
		if key == "items" && c.stream.Peek() == '[' {
			isList = true
			listKind, _ := input.DecodeKnown[string](fields["kind"]) // if it is yet to come, the items must tell
			if err := c.readItems(strings.TrimSuffix(listKind, "List")); err != nil {
				return err
			}
			continue
		}
		value, err := c.stream.Value()
		if err != nil {
			return err
		}
		fields[key] = value.Clone()
	}
	if _, err := c.stream.Token(); err != nil {
		return err
	}
	if isList {
		if meta, _ := input.DecodeKnown[metav1.ListMeta](fields["metadata"]); meta.Continue != "" {
			c.notes.add("warning: the list on line %d is one page of a longer one; %s prints all", line, Command)
		}
		return nil
	}
	item, _ := json.Marshal(fields) // cannot fail: the stream has checked each value
	return c.add(item, "", line)
}

// readItems reads an array. An item that names no kind has defaultKind, unless that is "".
func (c *cluster[P]) readItems(defaultKind string) error {
	if _, err := c.stream.Token(); err != nil {
		return err
	}
	for c.stream.Peek() != ']' {
		line := c.stream.Line()
		item, err := c.stream.Value()
		if err != nil {
			return err
		}
		if err := c.add(item, defaultKind, line); err != nil {
			return err
		}
	}
	_, err := c.stream.Token()
	return err
}

func (c *cluster[P]) add(item jsontext.Value, defaultKind string, line int) error {
	h, err := input.DecodeKnown[header](item)
	if err != nil {
		return input.AtLine(line, fmt.Errorf("this is not a Kubernetes object: %w", err))
	}
	switch kind := kindOf(item, h, defaultKind); {
	case h.Metadata.Name == "" && (kind == nodeKind || kind == podKind || kind == unknownKind):
		err = errors.New("this object has no metadata.name; want the output of " + Command)
	case kind == nodeKind:
		err = c.addNode(item, h.Metadata.Name)
	case kind == podKind:
		err = c.addPod(item, h.Metadata.Name)
	default:
		c.skipped[kind]++
	}
	if err != nil {
		return input.AtLine(line, err)
	}
	return nil
}

func (c *cluster[P]) addNode(item jsontext.Value, name string) error {
	node, err := input.DecodeKnown[corev1.Node](item)
	if err != nil {
		return fmt.Errorf("the node %.253s: %w", name, err)
	}
	if c.nodes[name] != nil {
		c.repeated++
	}
	c.nodes[name] = objects.TrimNode(&node)
	return nil
}

func (c *cluster[P]) addPod(item jsontext.Value, name string) error {
	pod, err := input.DecodeKnown[corev1.Pod](item)
	if err != nil {
		return fmt.Errorf("the pod %.253s: %w", name, err)
	}
	pod.Namespace = cmp.Or(pod.Namespace, metav1.NamespaceDefault) // a manifest may leave it out
	id := pod.Namespace + "/" + name
	if _, seen := c.pods[id]; seen {
		c.repeated++
	}
	c.pods[id] = c.keep(&pod)
	return nil
}

// A header is what objects of every kind have.
type header struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name string `json:"name"`
	} `json:"metadata"`
}

func kindOf(item jsontext.Value, h header, defaultKind string) string {
	named := cmp.Or(h.Kind, defaultKind)
	if group, _, hasGroup := strings.Cut(h.APIVersion, "/"); hasGroup { // a custom resource may be called Node too
		return named + "." + group
	}
	if named != "" {
		return named
	}
	// The items of the API server's own lists name no kind, and jq .items drops the list's. Their fields still tell.
	fields, _ := input.DecodeKnown[struct {
		Spec   map[string]jsontext.Value `json:"spec"`
		Status map[string]jsontext.Value `json:"status"`
	}](item) // an error means that it is neither
	switch {
	case fields.Spec["containers"] != nil:
		return podKind
	case fields.Status["allocatable"] != nil:
		return nodeKind
	}
	return unknownKind
}
