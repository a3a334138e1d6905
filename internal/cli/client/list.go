package client

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
)

// An Item is a value with the JSON that it came from. It is written as that JSON again,
// so the fields that this client doesn't know are kept.
type Item[T any] struct {
	Value T
	raw   json.RawMessage
}

// UnmarshalJSON implements [json.Unmarshaler].
func (i *Item[T]) UnmarshalJSON(data []byte) error {
	i.raw = slices.Clone(data)
	return json.Unmarshal(data, &i.Value)
}

// MarshalJSON implements [json.Marshaler].
func (i Item[T]) MarshalJSON() ([]byte, error) { return i.raw, nil }

// A List has the items of all pages of a list. In JSON it is one page of the API, with the other fields of the last page.
type List[T any] struct {
	Items []Item[T]
	// lastPage is the whole answer.
	lastPage json.RawMessage
}

// Values returns the items without their JSON.
func (l List[T]) Values() []T {
	values := make([]T, len(l.Items))
	for i, item := range l.Items {
		values[i] = item.Value
	}
	return values
}

// Where returns a list of the items that pass a test.
func (l List[T]) Where(passes func(T) bool) List[T] {
	l.Items = slices.DeleteFunc(slices.Clone(l.Items), func(item Item[T]) bool { return !passes(item.Value) })
	return l
}

// MarshalJSON implements [json.Marshaler].
func (l List[T]) MarshalJSON() ([]byte, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(l.lastPage, &fields); err != nil {
		return nil, err
	}
	items := make([][]byte, len(l.Items))
	for i, item := range l.Items {
		items[i] = item.raw
	}
	fields["items"] = fmt.Appendf(nil, "[%s]", bytes.Join(items, []byte(",")))
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(fields)
	return out.Bytes(), err
}

type page[T any] struct {
	Items []Item[T] `json:"items"`
	Next  string    `json:"next"`
}

// firstPage returns one page as a list, and the URL of the next page.
func firstPage[T any](ctx context.Context, c *Client, path string, query url.Values) (_ List[T], next string, _ error) {
	answer, err := fetch[page[T]](ctx, c, call{method: http.MethodGet, path: path, query: query}, "items")
	return List[T]{answer.Value.Items, answer.raw}, answer.Value.Next, err
}

// allPages follows a list to its end. It takes only "after" from the URL of the next page,
// so that no answer can send the token elsewhere.
func allPages[T any](ctx context.Context, c *Client, path string, filters url.Values) (all List[T], _ error) {
	query := url.Values{}
	maps.Copy(query, filters)
	for {
		one, next, err := firstPage[T](ctx, c, path, query)
		if err != nil {
			return all, err
		}
		all = List[T]{append(all.Items, one.Items...), one.lastPage}
		if next == "" {
			return all, nil
		}
		link, err := url.Parse(next)
		if err != nil || link.Query().Get("after") <= query.Get("after") {
			return all, mistake("%s gives %.100q as the next page, which leads no further; %s", c.server, next, checkServer)
		}
		query.Set("after", link.Query().Get("after"))
	}
}
