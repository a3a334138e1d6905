package answer_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-scheduler/berth/internal/gateway/answer"
)

var long = strings.Repeat("words ", 3000)

func TestUsageIsFoundAtEitherEndHoweverTheResponseIsCut(t *testing.T) {
	for response, want := range map[string][2]int{
		`{"text": "` + long + `", "usage": {"prompt_tokens": 12, "completion_tokens": 34, "prompt_tokens_details": null}}`:                      {12, 34},
		`{"usage":{"prompt_tokens":12},"data":"` + long + `"}`:                                                                                  {12, 0},
		`{"usage":{"input_tokens":2,"cache_read_input_tokens":10,"output_tokens":0}} ` + long + ` {"usage":{"output_tokens":34}}`:               {12, 34},
		`{"text":"` + long + `","timings":{"cache_n":10,"prompt_n":2,"predicted_n":34}}`:                                                        {12, 34},
		`{"text": "it says \"prompt_tokens\": 5", "usage": {"prompt_tokens": null, "completion_tokens": -1, "output_tokens": "many and more"}}`: {99, 0},
	} {
		for _, size := range []int{1, 7, 2048, 5000, 1 << 20} {
			var tally answer.Tally
			for piece := range slices.Chunk([]byte(response), size) {
				tally.Add(piece)
			}
			prompt, output := tally.Tokens(99)
			assert.Equal(t, want, [2]int{prompt, output}, "%.40s in pieces of %d", response, size)
		}
	}
}

func TestAStreamWithoutUsageCountsItsEvents(t *testing.T) {
	var tally answer.Tally
	tally.Add([]byte("data: {}\n\ndata: {}\n\n"))
	tally.Add([]byte("data: {}\n\ndata: [DONE]\n\n"))
	prompt, output := tally.Tokens(99)
	assert.Equal(t, [2]int{99, 3}, [2]int{prompt, output})
}

func TestOnlyTheResponsesOwnIDIsFound(t *testing.T) {
	for response, want := range map[string]string{
		`{"id": "resp_1", "output": [{"id": "msg_1"}]}`:                                                         "resp_1",
		`{"output": [{"id": "msg_1", "text": "` + long + `"}], "object": "id", "id": "resp_1"}`:                 "resp_1",
		"event: response.created\ndata: " + `{"type":"response.created","response":{"id":"resp_1"}}` + "\n\n{}": "resp_1",
		`{"output": [{"id": "msg_1"}]} {"id": "later"}`:                                                         "",
	} {
		for _, size := range []int{5, 1000, 1 << 20} {
			var finder answer.IDFinder
			found := ""
			for piece := range slices.Chunk([]byte(response), max(size, len(response)/50)) {
				found += finder.Add(piece)
			}
			assert.Equal(t, want, found, "%.40s in pieces of %d", response, size)
		}
	}
}

func TestOnlyAnErrorEventThatIsNotTheClientsFaultCounts(t *testing.T) {
	for piece, want := range map[string]bool{
		`data: {"error": {"message": "the engine is dead", "code": 500}}`: true,
		"data: {}\n\nevent: error\ndata: {\"type\": \"error\"}":           true,
		`error: {"code":500}`: true,
		`data: {"error": {"message": "too long", "code": 400}}`:                  false,
		`data: {"error": {"type": "invalid_request_error"}}`:                     false,
		`data: {"text": "\ndata: {\"error\": 1} and \nevent: error\n, it says"}`: false,
	} {
		assert.Equal(t, want, answer.HasServerError([]byte(piece)), piece)
	}
}
