// Package prefixcache is a scorer that prefers the model server that was sent
// the start of the prompt before, and so may still have it cached.
//
//	config = { max_blocks = 1000000 }   # remembered over all candidates, at 12 bytes each
//	"labels": {"model": "llama"}, "spec": {"prefix": "<16 hex digits for each block's chained hash>"}
//
//	score = the unbroken run of blocks from the start that the candidate was sent for this model / all blocks
//
// The gateway hashes, so no prompt enters the plugin. Without blocks every score is 0.
package prefixcache

import (
	"fmt"

	"github.com/berth-scheduler/berth/plugins-wasm/internal/hash"
	"github.com/berth-scheduler/berth/sdk"
	"github.com/berth-scheduler/berth/sdk/parsed"
)

// Plugin returns the plugin.
func Plugin() sdk.Plugin {
	return sdk.Define(sdk.Manifest{
		Name:        "prefix-cache",
		Version:     "1.0.0",
		Description: "Prefers the model server that has seen the start of the prompt",
		Class:       sdk.Stateful,
		SpecKeys:    []string{"prefix"},
	}, func() *scorer { return &scorer{maxBlocks: 1_000_000} })
}

type scorer struct {
	maxBlocks int
	sent      memory
	blocks    []uint64
}

func (s *scorer) Configure(c sdk.Config) error {
	const most = 100_000_000
	if err := c.Read(parsed.Key("max_blocks", &s.maxBlocks, parsed.Value.Int)); err != nil {
		return err
	}
	if s.maxBlocks < ways || s.maxBlocks > most {
		return fmt.Errorf("config.max_blocks is %d; want %d to %d", s.maxBlocks, ways, most)
	}
	s.sent = newMemory(s.maxBlocks)
	return nil
}

// readBlocks leaves the request's blocks, and returns a key for each candidate's serial to be mixed with.
func (s *scorer) readBlocks(b *sdk.Batch) (model uint64, err error) {
	const digits = 16
	s.blocks = s.blocks[:0]
	text := b.Request().Spec("prefix")
	if text == nil || string(text) == "null" {
		return 0, nil
	}
	valid := text[0] == '"' && (len(text)-2)%digits == 0
	for text = text[1:]; valid && len(text) > digits; text = text[digits:] {
		var block uint64
		block, valid = parseHex((*[digits]byte)(text))
		s.blocks = append(s.blocks, block)
	}
	if !valid {
		return 0, sdk.BadRequest("spec.prefix: want a string with %d hex digits for each block", digits)
	}
	name, _ := b.Request().Label("model")
	return hash.Text(name), nil
}

// nibbles has each hex digit's value plus 1, and 0 for other bytes.
var nibbles = func() (table [256]uint8) {
	for value := range uint8(16) {
		table["0123456789abcdef"[value]], table["0123456789ABCDEF"[value]] = value+1, value+1
	}
	return table
}()

func parseHex(digits *[16]byte) (value uint64, ok bool) {
	var all uint64
	for i := range digits {
		nibble := uint64(nibbles[digits[i]]) - 1
		value, all = value<<4|nibble, all|nibble
	}
	return value, all < 16
}

func (s *scorer) Score(b *sdk.Batch, scores []float64) error {
	model, err := s.readBlocks(b)
	if err != nil || len(s.blocks) == 0 {
		return err
	}
	for i, serial := range b.Serials() {
		scores[i] = float64(s.sent.run(hash.Mix(model+uint64(serial)), s.blocks)) / float64(len(s.blocks))
	}
	return nil
}

func (s *scorer) Placed(b *sdk.Batch) error { return s.update(b, s.sent.add) }

// Released forgets a prompt that never reached its candidate.
func (s *scorer) Released(b *sdk.Batch, cause sdk.Cause) error {
	if cause != sdk.CauseAborted {
		return nil
	}
	return s.update(b, s.sent.forget)
}

func (s *scorer) update(b *sdk.Batch, change func(owner uint64, blocks []uint64)) error {
	model, err := s.readBlocks(b)
	if err != nil {
		return err
	}
	for _, serial := range b.Serials() {
		change(hash.Mix(model+uint64(serial)), s.blocks)
	}
	return nil
}
