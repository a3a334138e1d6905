package berth

import (
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/host"
	"github.com/berth-scheduler/berth/sdk"
)

// The types that most embedders need, so that this package can be their only import.
type (
	// Candidate is something that can take requests.
	Candidate = engine.Candidate
	// Request asks for room for one or more members.
	Request = engine.Request
	// Decision answers a request.
	Decision = engine.Decision
	// Role is the members of a request that are alike.
	Role = engine.Role
	// Placement puts members on a candidate.
	Placement = engine.Placement
	// Reservation is the room that a placed request holds.
	Reservation = engine.Reservation
	// Resources holds an amount for each resource.
	Resources = engine.Resources
	// Amount is an exact quantity of a resource.
	Amount = sdk.Amount
	// Duration is the length of a lease.
	Duration = engine.Duration
	// Page is a part of a list.
	Page = engine.Page
	// Canary has another profile decide a share of a profile's requests.
	Canary = engine.Canary
	// Observer hears of decisions, calls, clamps and faults.
	Observer = engine.Observer
	// Limits bound each instance of a WebAssembly plugin.
	Limits = host.Limits
)

// The statuses of a decision.
const (
	StatusPlaced        = engine.StatusPlaced
	StatusUnschedulable = engine.StatusUnschedulable
	StatusError         = engine.StatusError
)

// The kinds of error, as package engine defines them.
var (
	ErrInvalid  = engine.ErrInvalid
	ErrConflict = engine.ErrConflict
	ErrNotFound = engine.ErrNotFound
	ErrClosed   = engine.ErrClosed
	ErrNoRoom   = engine.ErrNoRoom
)

// Units returns an amount of n whole units.
func Units(n int64) Amount { return sdk.Units(n) }

// Milli returns an amount of n thousandths.
func Milli(n int64) Amount { return sdk.Milli(n) }

// ParseAmount reads a number or a quantity such as "500m" or "256Gi".
func ParseAmount(text string) (Amount, error) { return sdk.ParseAmount(text) }

// Explain is an option of Schedule that adds an explanation to the decision.
func Explain() engine.Option { return engine.Explain() }

// DryRun is an option of Schedule that reserves nothing.
func DryRun() engine.Option { return engine.DryRun() }
