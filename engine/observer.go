package engine

import (
	"time"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/sdk"
)

// An Observer measures the engine's work: how long decisions and calls take, and how
// plugins fail. It is told of dry runs too. To learn what changes, use [Engine.Subscribe].
//
// Any of its functions may be nil, and then costs nothing. They are called concurrently
// from inside cycles, so they must be quick, and must not call the engine.
type Observer struct {
	Decided func(DecisionEvent)
	Called  func(CallEvent)
	Clamped func(ClampEvent)
	Faulted func(FaultEvent)
	// Restarted hears of each instance that takes the place of one that ended.
	Restarted func(PluginRef)
	// Impure hears once of a plugin that calls itself pure and is found not to be.
	Impure func(ImpureEvent)
}

// A DecisionEvent tells of one call of [Engine.Schedule].
type DecisionEvent struct {
	// Profile is empty if the request was invalid or named no known profile.
	Profile   string
	Status    Status
	DryRun    bool
	LostRaces int
	Duration  time.Duration
}

// A PluginRef names a plugin of a profile.
type PluginRef struct{ Profile, Plugin string }

// A CallEvent tells of one call of a hook. The spot checks of the result cache are left out.
type CallEvent struct {
	PluginRef
	Hook       abi.Hook
	Candidates int
	Duration   time.Duration
}

// A ClampEvent counts the scores of one call that were out of range.
type ClampEvent struct {
	PluginRef
	Scores int
}

// A FaultEvent tells of a plugin's failure.
type FaultEvent struct {
	PluginRef
	Hook  abi.Hook
	Fault *sdk.Fault
}

// An ImpureEvent tells why a plugin's results are no longer cached.
type ImpureEvent struct {
	PluginRef
	Evidence string
}
