package input

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
)

// candidateJSON, requestJSON and roleJSON override some fields of the types that they embed with
// pointers. That is how null, or an absent key, is told apart from a real "", 0 or false.

type candidateJSON struct {
	berth.Candidate
	Labels   map[string]*string  `json:"labels"`
	Metrics  map[string]*float64 `json:"metrics"`
	Cordoned *bool               `json:"cordoned"`
	// The API adds these fields when it returns a candidate. They are accepted and ignored, so
	// that a client can send back what it received.
	Reserved berth.Resources `json:"reserved"`
	Members  int             `json:"members"`
}

// A Description is a candidate as the user wrote it, which may leave "cordoned" out.
type Description struct {
	berth.Candidate
	// SetsCordon is true if the input had a value for "cordoned".
	SetsCordon bool
}

type requestJSON struct {
	berth.Request
	Labels map[string]*string `json:"labels"`
	Count  *float64           `json:"count"`
	TTL    *berth.Duration    `json:"ttl"`
	Roles  []roleJSON         `json:"roles"`
}

type roleJSON struct {
	berth.Role
	Labels map[string]*string `json:"labels"`
	Count  *float64           `json:"count"`
}

// A TimedRequest is a request from a file, with its optional arrival time and duration in
// seconds. A simulation uses those two.
type TimedRequest struct {
	berth.Request
	At, Duration *float64
}

type timedRequestJSON struct {
	requestJSON
	At       *seconds `json:"at"`
	Duration *seconds `json:"duration"`
}

// MaxSeconds is the limit on a request's "at" and "duration".
const MaxSeconds = 4_000_000_000

type seconds float64

// UnmarshalJSON accepts numbers large enough for a Unix time in seconds. A Unix time in
// milliseconds is over the limit, so that mistake is caught.
func (s *seconds) UnmarshalJSON(data []byte) error {
	value, err := strconv.ParseFloat(string(data), 64)
	if err != nil || value < 0 || value > MaxSeconds {
		return fmt.Errorf("want a number of seconds from 0 to %d, and found %.40s", int64(MaxSeconds), data)
	}
	*s = seconds(value)
	return nil
}

// Candidates reads JSON Lines, or one JSON array, of valid candidates.
func Candidates(r io.Reader) ([]berth.Candidate, error) {
	return readAll(r, func(data []byte) (berth.Candidate, error) {
		d, err := ParseDescription(data, "")
		return d.Candidate, err
	}, func(c *berth.Candidate) string { return c.ID })
}

// Descriptions is like [Candidates], but also reports whether each one set "cordoned". That
// matters when they replace existing candidates.
func Descriptions(r io.Reader) ([]Description, error) {
	return readAll(r, func(data []byte) (Description, error) { return ParseDescription(data, "") }, func(d *Description) string { return d.ID })
}

// Requests reads JSON Lines, or one JSON array, of valid requests.
func Requests(r io.Reader) ([]TimedRequest, error) {
	return readAll(r, ParseTimedRequest, func(r *TimedRequest) string { return r.ID })
}

// ParseTimedRequest reads one valid request of a file.
func ParseTimedRequest(data []byte) (TimedRequest, error) {
	written, err := Decode[timedRequestJSON](data)
	if err != nil {
		return TimedRequest{}, err
	}
	r, err := written.toRequest()
	return TimedRequest{r, (*float64)(written.At), (*float64)(written.Duration)}, err
}

// ParseDescription reads one valid candidate. If id is not empty, the JSON must have the same
// id or leave it out.
func ParseDescription(data []byte, id string) (Description, error) {
	written, err := Decode[candidateJSON](data)
	if err != nil {
		return Description{}, err
	}
	d := Description{written.Candidate, written.Cordoned != nil}
	d.Labels, d.Metrics, d.Cordoned = withoutNulls(written.Labels), withoutNulls(written.Metrics), d.SetsCordon && *written.Cordoned
	d.ID, d.Lost = cmp.Or(d.ID, id), false // only the engine finds a candidate lost
	if id != "" && d.ID != id {
		return d, fmt.Errorf("id is %.100q; want %.100q, or none", d.ID, id)
	}
	return d, d.Validate()
}

// ParsePatch reads a JSON merge patch for a candidate, split by top-level key. It refuses a
// patch that is nested deeper than a candidate can be, because the time to merge a patch grows
// with its size times its depth.
func ParsePatch(data []byte) (map[string]json.RawMessage, error) {
	const deepestValue = 2 // an object of sets, each a list
	patch, err := Decode[map[string]json.RawMessage](data)
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(patch)) {
		if deeperThan(patch[key], deepestValue) {
			return nil, fmt.Errorf("%.100q is nested too deep for a part of a candidate", key)
		}
	}
	return patch, nil
}

// ParseRequest reads one valid request.
func ParseRequest(data []byte) (berth.Request, error) {
	written, err := Decode[requestJSON](data)
	if err != nil {
		return berth.Request{}, err
	}
	return written.toRequest()
}

func (written requestJSON) toRequest() (berth.Request, error) {
	r := written.Request
	r.Labels = withoutNulls(written.Labels)
	var err error
	if written.Count != nil {
		if r.Count, err = countOf(*written.Count); err != nil {
			return r, err
		}
	}
	if written.Roles != nil {
		r.Roles = make([]berth.Role, len(written.Roles))
	}
	for i, role := range written.Roles {
		if r.Roles[i], err = role.toRole(); err != nil {
			return r, fmt.Errorf("roles[%d].%w", i, err)
		}
	}
	if written.TTL != nil {
		r.TTL = *written.TTL
		if r.TTL == 0 {
			return r, errors.New("ttl is 0; want more, or leave it out for a reservation that doesn't expire")
		}
	}
	return r, r.Validate()
}

func (written roleJSON) toRole() (role berth.Role, err error) {
	role = written.Role
	role.Labels = withoutNulls(written.Labels)
	if written.Count == nil {
		return role, errors.New("count is missing; want the number of the role's members")
	}
	role.Count, err = countOf(*written.Count)
	return role, err
}

func countOf(number float64) (int, error) {
	if number < 1 || number > engine.MaxCount || number != math.Trunc(number) {
		return 0, fmt.Errorf("count is %v; want a whole number from 1 to %d", number, engine.MaxCount)
	}
	return int(number), nil
}

func withoutNulls[T any](entries map[string]*T) map[string]T {
	if entries == nil {
		return nil
	}
	values := make(map[string]T, len(entries))
	for key, value := range entries {
		if value != nil {
			values[key] = *value
		}
	}
	return values
}
