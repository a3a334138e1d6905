package input

import (
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
)

// These types shadow the fields in which null, or 0, would otherwise pass for a value.

type candidate struct {
	berth.Candidate
	Labels  map[string]*string  `json:"labels"`
	Metrics map[string]*float64 `json:"metrics"`
}

type request struct {
	berth.Request
	Labels map[string]*string `json:"labels"`
	Count  *float64           `json:"count"`
	TTL    *berth.Duration    `json:"ttl"`
}

// Candidates reads JSON Lines, or one JSON array, of valid candidates.
func Candidates(r io.Reader) ([]berth.Candidate, error) {
	return readAll(r, parseCandidate, func(c *berth.Candidate) string { return c.ID })
}

// Requests reads JSON Lines, or one JSON array, of valid requests.
func Requests(r io.Reader) ([]berth.Request, error) {
	return readAll(r, ParseRequest, func(r *berth.Request) string { return r.ID })
}

func parseCandidate(data []byte) (berth.Candidate, error) {
	written, err := Decode[candidate](data)
	if err != nil {
		return berth.Candidate{}, err
	}
	c := written.Candidate
	c.Labels, c.Metrics = withoutNulls(written.Labels), withoutNulls(written.Metrics)
	return c, c.Validate()
}

// ParseRequest reads one valid request.
func ParseRequest(data []byte) (berth.Request, error) {
	written, err := Decode[request](data)
	if err != nil {
		return berth.Request{}, err
	}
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
