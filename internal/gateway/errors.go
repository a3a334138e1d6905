package gateway

import (
	"encoding/json"
	"net/http"
	"strings"
)

// ErrorBody returns the JSON body of an error response, in the format of OpenAI's API.
func ErrorBody(status int, message string) []byte {
	type detail struct {
		Message string  `json:"message"`
		Type    string  `json:"type"`
		Param   *string `json:"param"`
		Code    string  `json:"code"`
	}
	d := detail{Message: message, Type: "invalid_request_error", Code: strings.ToLower(strings.ReplaceAll(http.StatusText(status), " ", "_"))}
	if status >= http.StatusInternalServerError {
		d.Type = "server_error"
	} else if status == http.StatusTooManyRequests {
		d.Type = "rate_limit_error"
	}
	body, _ := json.Marshal(map[string]detail{"error": d}) // strings cannot fail
	return body
}
