package gateway

import (
	"sync"
	"time"
)

const (
	fullBudget = 20
	// The budget grows with time, and with each good answer.
	budgetPerSecond, budgetPerAnswer = 5, 2
)

// A retryBudget limits the retries that fail. One that succeeds is free, because the pool does the work only once. The zero value is full.
type retryBudget struct {
	mu    sync.Mutex
	spent float64
	at    time.Time
}

// add returns what is then left.
func (b *retryBudget) add(amount float64) (left float64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	b.spent = max(b.spent-now.Sub(b.at).Seconds()*budgetPerSecond, 0)
	b.spent, b.at = min(max(b.spent-amount, 0), fullBudget), now
	return fullBudget - b.spent
}

func (b *retryBudget) answerBegan() { b.add(budgetPerAnswer) }

func (b *retryBudget) retryFailed() { b.add(-1) }

// allows keeps half of the budget for first retries, which are the likeliest to help.
func (b *retryBudget) allows(earlierRetries int) bool {
	left := b.add(0)
	return left >= 1 && earlierRetries == 0 || left > fullBudget/2
}
