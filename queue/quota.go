package queue

import "slices"

// This file has the arithmetic of quotas, limits and shares. The engine keeps the use, and enforces the limits.

func (q *queueNode) use() amounts {
	if !q.usedIsKnown {
		q.used, q.usedIsKnown = amountsOf(q.engine.Use(q.name)), true
	}
	return q.used
}

// share is what the queue uses above its quota, as a fraction of the fleet, in the
// resource where that is largest, divided by its weight.
func (q *queueNode) share(f *fleet) (largest float64) {
	for _, used := range q.use() {
		if capacity := f.capacity[used.resource]; capacity >= 1 {
			largest = max(largest, float64(used.milli-q.guaranteed.get(used.resource))/capacity)
		}
	}
	return largest / q.Weight
}

// staysWithinQuota reports whether the queue's own quota covers some more use.
// Only the resources that the quota lists count, and the use must include one of those.
func (q *queueNode) staysWithinQuota(more amounts) (within bool) {
	for _, need := range more {
		if quota, listed := q.Quota[need.resource]; listed {
			if sum(q.use().get(need.resource), need.milli) > quota.Milli() {
				return false
			}
			within = true
		}
	}
	return within
}

// hasQuotaLeft reports whether any request that needs at least so much could stay within the quota.
func (q *queueNode) hasQuotaLeft(least amounts) (left bool) {
	for resource, quota := range q.Quota {
		rest := quota.Milli() - q.use().get(resource)
		if need := least.get(resource); need > 0 && need > rest {
			return false
		}
		left = left || rest > 0
	}
	return left
}

// quotaHolder returns the queue whose quota covers this one's requests: itself, or else the nearest one above that has a quota.
func (q *queueNode) quotaHolder() *queueNode {
	for q != nil && len(q.Quota) == 0 {
		q = q.parent
	}
	return q
}

// limitInTheWay returns the highest queue, from this one up, whose limit some more use would pass.
// If it is not nil, the function gives each queue's use in place of the real one.
func (q *queueNode) limitInTheWay(more amounts, use func(*queueNode) amounts) (highest *queueNode) {
	if use == nil {
		use = (*queueNode).use
	}
	for ; q != nil; q = q.parent {
		passes := func(need amount) bool {
			limit, listed := q.Limit[need.resource]
			return listed && sum(use(q).get(need.resource), need.milli) > limit.Milli()
		}
		if len(q.Limit) > 0 && slices.ContainsFunc(more, passes) {
			highest = q
		}
	}
	return highest
}

// sharesLimitWith reports whether two queues are under one limit.
func (q *queueNode) sharesLimitWith(other *queueNode) bool {
	for ; q != nil; q = q.parent {
		if len(q.Limit) > 0 && q.contains(other) {
			return true
		}
	}
	return false
}
