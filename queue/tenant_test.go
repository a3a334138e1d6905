package queue_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/queue"
)

func worldWithTenants(t *testing.T, gpus int64) *world {
	w := newWorld(t, "", node("n", gpus))
	require.NoError(t, w.Configure(w.now, queue.Config{TakeTurnsBy: "user"}))
	return w
}

func of(user string, number int) work {
	return gpus(fmt.Sprint(user, number), 1).labelled("user", user).lasting(1)
}

func TestTenantsTakeTurnsHoweverManyRequestsTheyHave(t *testing.T) {
	w := worldWithTenants(t, 1)
	w.submit(of("a", 0), of("a", 1), of("a", 2).with("shape", `"other"`), of("a", 3), of("a", 4), of("b", 1), of("b", 2), of("c", 1))
	assert.Equal(t, "a0 0, a1 1, b1 2, c1 3, a2 4, b2 5, a3 6, a4 7", w.runToEnd().starts())
}

func TestTenantsTakeTurnsWithinOnePass(t *testing.T) {
	w := worldWithTenants(t, 5)
	for _, k := range []work{of("a", 1), of("a", 2), of("a", 3), of("a", 4), of("b", 1), of("b", 2)} {
		w.add(k)
	}
	assert.Equal(t, "a1 0, b1 0, a2 0, b2 0, a3 0, a4 1", w.runToEnd().starts())
}

func TestAHigherPriorityGoesFirstAndCostsItsTenantNoTurn(t *testing.T) {
	w := worldWithTenants(t, 1)
	w.submit(of("c", 0), of("a", 1), of("b", 1), of("a", 2).priority(1), of("a", 3).priority(1))
	assert.Equal(t, "c0 0, a2 1, a3 2, a1 3, b1 4", w.runToEnd().starts())
}

func TestARequestThatIsWithdrawnCostsItsTenantNoTurn(t *testing.T) {
	w := worldWithTenants(t, 1)
	w.submit(of("c", 0), of("a", 1), of("b", 1), of("a", 2))
	require.NoError(t, w.Cancel(w.now, "a1"))
	assert.Equal(t, "c0 0, a2 1, b1 2", w.runToEnd().starts())
}

func TestReconsiderTriesACandidateThatPlaceHadLeftOut(t *testing.T) {
	w := newWorld(t, "")
	e, err := w.scheduler.Sibling()
	require.NoError(t, err)
	require.NoError(t, e.Put(node("n", 1)))
	allowed := []string{}
	m, err := queue.New(e, w.now, queue.Config{Backfill: queue.BackfillAny}, queue.Options{
		Place: func(ctx context.Context, r engine.Request, options ...engine.Option) (engine.Decision, error) {
			r.Only = allowed
			return e.Schedule(ctx, r, options...)
		},
	})
	require.NoError(t, err)
	defer m.Close()
	waits := func() bool {
		require.NoError(t, m.Advance(t.Context(), w.now, nil))
		return m.IsWaiting("r")
	}
	require.NoError(t, m.Submit(w.now, gpus("r", 1).Request))
	assert.True(t, waits())
	allowed = []string{"n"}
	assert.True(t, waits())
	m.Reconsider(w.now)
	assert.False(t, waits())
}

// The model is a plain round robin: a list of tenants for each priority, and a list of requests for each tenant.
func TestTenantsTakeTurnsAsInAPlainModel(t *testing.T) {
	random, w := rand.New(rand.NewPCG(plugintest.Seed(t), 0)), worldWithTenants(t, 1)
	w.submit(gpus("first", 1))
	type key struct {
		priority int
		user     string
	}
	var round []key
	waiting, running := map[key][]string{}, "first"
	for i := range 2000 {
		if len(round) == 0 || random.IntN(100) < 55 {
			k, id := key{random.IntN(2), fmt.Sprint(random.IntN(20))}, fmt.Sprint(i)
			w.submit(gpus(id, 1).labelled("user", k.user).priority(k.priority).with("class", fmt.Sprint(random.IntN(100))))
			if waiting[k] = append(waiting[k], id); len(waiting[k]) == 1 {
				round = append(round, k)
			}
			continue
		}
		next := max(slices.IndexFunc(round, func(k key) bool { return k.priority == 1 }), 0)
		k := round[next]
		require.NoError(t, w.Cancel(w.now, running))
		w.settle()
		running, waiting[k], round = waiting[k][0], waiting[k][1:], slices.Delete(round, next, next+1)
		require.False(t, w.IsWaiting(running))
		if len(waiting[k]) > 0 {
			round = append(round, k)
		}
	}
}
