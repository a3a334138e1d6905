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

// These types shadow the fields in which null, or 0, would otherwise pass for a value.

type candidate struct {
	berth.Candidate
	Labels   map[string]*string  `json:"labels"`
	Metrics  map[string]*float64 `json:"metrics"`
	Cordoned *bool               `json:"cordoned"`
	// What a read adds is accepted, so that its result can be sent back.
	Reserved berth.Resources `json:"reserved"`
	Members  int             `json:"members"`
}

// A Description is a candidate as it was written.
type Description struct {
	berth.Candidate
	// SetsCordon is false if it says nothing of being cordoned.
	SetsCordon bool
}

type request struct {
	berth.Request
	Labels map[string]*string `json:"labels"`
	Count  *float64           `json:"count"`
	TTL    *berth.Duration    `json:"ttl"`
}

// A TimedRequest is a request in a file, with the seconds that a simulation goes by.
type TimedRequest struct {
	berth.Request
	At, Duration *float64
}

type timedRequest struct {
	request
	At       *seconds `json:"at"`
	Duration *seconds `json:"duration"`
}

type seconds float64

// UnmarshalJSON has room for Unix times, and refuses those in milliseconds.
func (s *seconds) UnmarshalJSON(data []byte) error {
	const most = 4_000_000_000
	value, err := strconv.ParseFloat(string(data), 64)
	if err != nil || value < 0 || value > most {
		return fmt.Errorf("want a number of seconds from 0 to %d, and found %.40s", int64(most), data)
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

// Descriptions is [Candidates] for those that replace others.
func Descriptions(r io.Reader) ([]Description, error) {
	return readAll(r, func(data []byte) (Description, error) { return ParseDescription(data, "") }, func(d *Description) string { return d.ID })
}

// Requests reads JSON Lines, or one JSON array, of valid requests.
func Requests(r io.Reader) ([]TimedRequest, error) {
	return readAll(r, ParseTimedRequest, func(r *TimedRequest) string { return r.ID })
}

// ParseTimedRequest reads one valid request of a file.
func ParseTimedRequest(data []byte) (TimedRequest, error) {
	written, err := Decode[timedRequest](data)
	if err != nil {
		return TimedRequest{}, err
	}
	r, err := written.valid()
	return TimedRequest{r, (*float64)(written.At), (*float64)(written.Duration)}, err
}

// ParseDescription reads one valid candidate. If id is given, the candidate has
// that id or none.
func ParseDescription(data []byte, id string) (Description, error) {
	written, err := Decode[candidate](data)
	if err != nil {
		return Description{}, err
	}
	d := Description{written.Candidate, written.Cordoned != nil}
	d.Labels, d.Metrics, d.Cordoned = withoutNulls(written.Labels), withoutNulls(written.Metrics), d.SetsCordon && *written.Cordoned
	if d.ID = cmp.Or(d.ID, id); id != "" && d.ID != id {
		return d, fmt.Errorf("id is %.100q; want %.100q, or none", d.ID, id)
	}
	return d, d.Validate()
}

// ParsePatch reads the changes to a candidate, by key. Merging takes time for each byte at
// each level, so it refuses a patch that is deeper than any candidate.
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
	written, err := Decode[request](data)
	if err != nil {
		return berth.Request{}, err
	}
	return written.valid()
}

func (written request) valid() (berth.Request, error) {
	r := written.Request
	r.Labels = withoutNulls(written.Labels)
	if count := written.Count; count != nil {
		if *count < 1 || *count > engine.MaxCount || *count != math.Trunc(*count) {
			return r, fmt.Errorf("count is %v; want a whole number from 1 to %d", *count, engine.MaxCount)
		}
		r.Count = int(*count)
	}
	if written.TTL != nil {
		if r.TTL = *written.TTL; r.TTL == 0 {
			return r, errors.New("ttl is 0; want more, or leave it out for a reservation that doesn't expire")
		}
	}
	return r, r.Validate()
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
