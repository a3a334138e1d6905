package engine

// A Status is the outcome of a decision.
type Status string

// The statuses.
const (
	StatusPlaced        Status = "placed"
	StatusUnschedulable Status = "unschedulable"
	StatusError         Status = "error"
)

// A Decision answers a request.
type Decision struct {
	Request string `json:"request"`
	Status  Status `json:"status"`
	// Reason says why the request was not placed.
	Reason string `json:"reason,omitempty"`
	// Refusal is that reason for a program to read. It is set exactly when the status is [StatusUnschedulable].
	Refusal *Refusal `json:"-"`
	// Placements keeps the picker's order. Roles come in the request's order. A candidate is listed
	// once for each role, and for each distinct set of allocations that its members got.
	Placements []Placement `json:"placements,omitempty"`
	// Fallbacks lists candidates to try next, in order. Nothing is reserved on them.
	Fallbacks []string `json:"fallbacks,omitempty"`
	// Warnings names each plugin that was skipped, and why, and each key of the spec that no plugin reads.
	Warnings []string     `json:"warnings,omitempty"`
	Explain  *Explanation `json:"explain,omitempty"`
	// Canary names the profile that has decided, if that is the canary of the request's own.
	Canary string `json:"canary,omitempty"`
}

// A Placement puts members on a candidate.
type Placement struct {
	Candidate string `json:"candidate"`
	Count     int    `json:"count"`
	// Score is the candidate's total when the first of these members was placed.
	Score float64 `json:"score"`
	// Allocations holds, by claim, what each member takes beyond the request's demand.
	Allocations map[string]Allocation `json:"allocations,omitempty"`
	// Role names the members' role, if the request has roles.
	Role string `json:"role,omitempty"`
}

// An Allocation is what one member takes for one claim.
type Allocation struct {
	Choice string    `json:"choice,omitempty"`
	Demand Resources `json:"demand,omitempty"`
}

// An Explanation accounts for every candidate. For a gang, it covers the first round only.
type Explanation struct {
	// Candidates lists the survivors, best first, and then the rejected.
	Candidates []Verdict `json:"candidates"`
	// UnreadSpec lists, for a request that was placed, the keys of its spec that no
	// plugin of the profile reads, and that so had no effect.
	UnreadSpec []string `json:"unread_spec,omitempty"`
	// Role names the role that this is about, if the request has roles. That is the last one that the cycle came to.
	Role string `json:"role,omitempty"`
}

// Who rejects a candidate, when it is not a plugin.
const (
	RejectedByRequest  = "request" // its only or exclude
	RejectedByCordon   = "cordon"
	RejectedByCapacity = "capacity"
	RejectedByTTL      = "ttl"     // the candidate is lost
	RejectedByPromise  = "promise" // its room is kept for a waiting request
	RejectedByLimit    = "limit"   // of a queue, which refuses the request as a whole
)

// A Verdict is how one candidate fared: it has a total, or was rejected.
type Verdict struct {
	ID    string   `json:"id"`
	Total *float64 `json:"total,omitempty"`
	// Scores has an entry for each scorer that answered.
	Scores     map[string]Score `json:"scores,omitempty"`
	RejectedBy string           `json:"rejected_by,omitempty"`
	Reason     string           `json:"reason,omitempty"`
}

// A Score is one scorer's part in a total.
type Score struct {
	// Raw is what the plugin returned: nil if that was not finite.
	Raw *float64 `json:"raw"`
	// Score is what was weighed, from 0 to 1.
	Score  float64 `json:"score"`
	Weight float64 `json:"weight"`
}

// An Evaluation is a cycle's view of the candidates, short of a pick.
type Evaluation struct {
	Explanation
	Warnings []string `json:"warnings,omitempty"`
}
