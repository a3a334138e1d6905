package e2e_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// BenchmarkNamedTokens compares a team's token, whose queue is checked and whose changes are
// logged, with a daemon that has only a token_file. The two take turns, so both meet the same noise.
func BenchmarkNamedTokens(b *testing.B) {
	const clients, rounds = 16, 20
	for _, routes := range [][3]string{{"schedule-release", "POST /v1/schedule", "DELETE /v1/reservations/"}, {"submit-cancel", "POST /v1/requests", "DELETE /v1/requests/"}} {
		b.Run(routes[0], func(b *testing.B) {
			single := serveIn(b, tokenDir(b, anyPort+"token_file = 'vision'\n[profiles.default]\n[queues.vision]")).as("vision")
			named := serveIn(b, tokenDir(b, anyPort+scopedTokens))
			single.ok("PUT /v1/candidates/n", "{}")
			named.as("agent").ok("PUT /v1/candidates/n", "{}")
			timed := func(d *daemon) time.Duration {
				var running sync.WaitGroup
				began := time.Now()
				for client := range clients {
					running.Go(func() {
						for range rounds {
							assert.Equal(b, http.StatusOK, d.try(routes[1], fmt.Sprintf(`{"id": "%d", "queue": "vision"}`, client)).status)
							assert.Equal(b, http.StatusNoContent, d.try(fmt.Sprint(routes[2], client), "").status)
						}
					})
				}
				running.Wait()
				return time.Since(began)
			}
			var withSingle, withNamed time.Duration
			for b.Loop() {
				withSingle += timed(single)
				withNamed += timed(named.as("vision"))
			}
			b.ReportMetric(withNamed.Seconds()/withSingle.Seconds(), "named/single")
			b.ReportMetric(float64(2*clients*rounds*b.N)/withSingle.Seconds(), "single-calls/s")
		})
	}
}
