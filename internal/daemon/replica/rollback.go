package replica

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/berth-scheduler/berth/internal/daemon/api"
)

// rollbackTimeout bounds the wait for one replica. A rollback compiles nothing, so it is quick unless a reload is under way there.
const rollbackTimeout = 10 * time.Second

// RollBackOthers goes on if the caller leaves, so that the replicas don't end up apart.
func (r *Replica) RollBackOthers(call *http.Request, from string) (outcomes []api.ReplicaRollback) {
	for _, other := range r.peers.list() {
		if other.URL != r.options.Config.Advertise {
			outcomes = append(outcomes, api.ReplicaRollback{URL: other.URL})
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(call.Context()), rollbackTimeout)
	defer cancel()
	var asking sync.WaitGroup
	for i := range outcomes {
		asking.Go(func() {
			var err error
			if outcomes[i].To, err = r.forwarder.rollBack(ctx, outcomes[i].URL, from, call.Header.Get("Authorization")); err != nil {
				outcomes[i].Error = err.Error()
				r.logger.Warn("another replica was not rolled back", "replica", outcomes[i].URL, "error", err)
			}
		})
	}
	asking.Wait()
	return outcomes
}

func (f *forwarder) rollBack(ctx context.Context, replica, from, authorization string) (to string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, replica+"/v1/rollback?from="+url.QueryEscape(from), nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", authorization)
	response, err := f.transport.RoundTrip(request)
	if err != nil {
		return "", fmt.Errorf("it gave no answer: %w", err)
	}
	defer response.Body.Close()
	const maxAnswer = 1 << 20
	var answer struct{ To, Detail string } // of a rollback, or of a problem
	if err := json.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(&answer); err != nil || answer.To+answer.Detail == "" {
		return "", fmt.Errorf("its answer, %s, is not Berth's", response.Status)
	}
	if answer.To == "" {
		return "", errors.New(answer.Detail)
	}
	return answer.To, nil
}
