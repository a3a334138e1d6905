package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/guard"
)

// A Refusal is the gateway's own answer to a request that no server has answered.
type Refusal struct {
	Status  int
	Reason  string
	dropped droppedReason
}

func (r *Refusal) Error() string { return r.Reason }

// A droppedReason is a value of llm-d's header for requests that are refused because of load.
type droppedReason string

const (
	droppedSaturated    droppedReason = "rejected-saturated"
	droppedExpired      droppedReason = "rejected-ttl-expired"
	droppedNoEndpoints  droppedReason = "rejected-no-endpoints"
	droppedCancelled    droppedReason = "rejected-context-cancelled"
	droppedShuttingDown droppedReason = "rejected-shutting-down"
)

var (
	// ErrNotForwarded is the refusal for a route that clients must not reach.
	ErrNotForwarded error = refuse(http.StatusNotFound, "", "this route is not forwarded; the gateway serves the routes for inference, and none that administers a server")
	// ErrNoFirstByte is the refusal for a request that ended in a [CauseTimeout].
	ErrNoFirstByte error = refuse(http.StatusGatewayTimeout, "", "the model server sent nothing within first_byte_timeout")
	// ErrSilent is the error of a [CauseTimeout].
	ErrSilent = errors.New("it sent nothing within first_byte_timeout or idle_timeout")

	errShuttingDown error = refuse(http.StatusServiceUnavailable, droppedShuttingDown, "the gateway is stopping; try again")
)

func refuse(status int, dropped droppedReason, format string, args ...any) *Refusal {
	return &Refusal{status, fmt.Sprintf(format, args...), dropped}
}

// RefusalOf returns the answer for an error.
func RefusalOf(err error) *Refusal {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal
	}
	refusal := &Refusal{Status: http.StatusInternalServerError, Reason: err.Error()}
	switch guarded, isGuarded := errors.AsType[*guard.Refusal](err); {
	case isGuarded && guarded.Status == http.StatusTooManyRequests:
		refusal.Status, refusal.dropped = guarded.Status, droppedSaturated
	case isGuarded:
		refusal.Status = guarded.Status
	case errors.Is(err, berth.ErrInvalid):
		refusal.Status = http.StatusBadRequest
	case errors.Is(err, berth.ErrClosed):
		refusal.Status, refusal.dropped = http.StatusServiceUnavailable, droppedShuttingDown
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		refusal.Status, refusal.dropped = http.StatusServiceUnavailable, droppedCancelled
	}
	return refusal
}

// Headers returns the headers of the answer, by their names in lower case.
func (r *Refusal) Headers() map[string]string {
	headers := map[string]string{"content-type": "application/json"}
	if r.dropped != "" {
		headers["x-llm-d-request-dropped-reason"], headers["retry-after"] = string(r.dropped), "1"
	}
	return headers
}

// Body returns the JSON body of the answer, in the format of OpenAI's API.
func (r *Refusal) Body() []byte {
	type detail struct {
		Message string  `json:"message"`
		Type    string  `json:"type"`
		Param   *string `json:"param"`
		Code    string  `json:"code"`
	}
	d := detail{Message: r.Reason, Type: "invalid_request_error", Code: strings.ToLower(strings.ReplaceAll(http.StatusText(r.Status), " ", "_"))}
	if r.Status >= http.StatusInternalServerError {
		d.Type = "server_error"
	} else if r.Status == http.StatusTooManyRequests {
		d.Type = "rate_limit_error"
	}
	body, _ := json.Marshal(map[string]detail{"error": d}) // strings cannot fail
	return body
}
