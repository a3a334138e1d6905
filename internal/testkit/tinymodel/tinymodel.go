// Package tinymodel builds a language model that llama.cpp can serve, so that tests need no download.
//
// The model answers every prompt by repeating one letter, one token at a time, until it is told
// to stop. A test that gives each server its own letter can read from an answer who wrote it.
package tinymodel

import (
	"fmt"
	"math"
	"slices"
)

// Width is the length of an embedding.
const Width = 32

// These are llama.cpp's kinds of token.
const (
	normalToken  int32 = 1
	unknownToken int32 = 2
	controlToken int32 = 3
	byteToken    int32 = 6
)

// Repeating returns the GGUF file of a model that repeats a letter from a to z.
func Repeating(letter rune) []byte {
	var f file
	f.set("general.architecture", typeString, "llama")
	f.set("llama.context_length", typeUint32, uint32(32768))
	f.set("llama.embedding_length", typeUint32, uint32(Width))
	f.set("llama.feed_forward_length", typeUint32, uint32(Width))
	f.set("llama.block_count", typeUint32, uint32(1))
	f.set("llama.attention.head_count", typeUint32, uint32(1))
	f.set("llama.attention.layer_norm_rms_epsilon", typeFloat32, float32(1e-5))

	tokens, kinds := vocabulary()
	count := uint64(len(tokens))
	f.set("tokenizer.ggml.model", typeString, "llama")
	f.set("tokenizer.ggml.tokens", typeArray, typeString, count, tokens)
	f.set("tokenizer.ggml.token_type", typeArray, typeInt32, count, kinds)
	f.set("tokenizer.ggml.scores", typeArray, typeFloat32, count, make([]float32, count))

	// The one block has weights of zero, so a token's embedding reaches the output unchanged.
	for _, name := range []string{"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"} {
		f.addTensor("blk.0."+name, make([]float32, Width*Width), Width, Width)
	}
	for _, name := range []string{"blk.0.attn_norm", "blk.0.ffn_norm", "output_norm"} {
		f.addTensor(name, slices.Repeat([]float32{1}, Width), Width)
	}
	f.addTensor("token_embd", embeddings(len(tokens)), Width, count)

	// Every embedding starts with 1, and only the letter's score reads that column. The other
	// tokens score 0, which is too far behind to be sampled.
	output := make([]float32, Width*count)
	output[Width*slices.Index(tokens, string(letter))] = 100
	f.addTensor("output", output, Width, count)
	return f.encode()
}

// vocabulary has a token for every byte, so that any text can be a prompt.
func vocabulary() (tokens []string, kinds []int32) {
	tokens, kinds = []string{"<unk>", "<s>", "</s>"}, []int32{unknownToken, controlToken, controlToken}
	for b := range 256 {
		tokens, kinds = append(tokens, fmt.Sprintf("<0x%02X>", b)), append(kinds, byteToken)
	}
	for _, letter := range "▁abcdefghijklmnopqrstuvwxyz" { // the first stands for a space
		tokens, kinds = append(tokens, string(letter)), append(kinds, normalToken)
	}
	return tokens, kinds
}

// embeddings differ from token to token, so that different texts get different vectors.
func embeddings(tokens int) []float32 {
	values := make([]float32, Width*tokens)
	for i := range values {
		values[i] = float32(math.Sin(float64(i)))
		if i%Width == 0 {
			values[i] = 1
		}
	}
	return values
}
