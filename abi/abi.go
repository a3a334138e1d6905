// Package abi names the contract between Berth and a WebAssembly plugin: the
// functions on each side, the numbers they exchange, and the manifest.
//
// docs/abi.md is the specification. Authors who write Go use package sdk
// instead. No number in this package ever changes its meaning.
package abi

// Version is the version of the ABI that this package describes.
const Version = 1

// ImportModule is the module from which a guest imports the host's functions.
const ImportModule = "berth"

// ManifestExport is the function through which a guest gives its manifest.
const ManifestExport = "berth_manifest"

// A Hook is a point at which the host calls a plugin.
type Hook string

// The hooks.
const (
	HookConfigure Hook = "configure"
	HookFilter    Hook = "filter"
	HookScore     Hook = "score"
	HookNormalize Hook = "normalize"
	HookPick      Hook = "pick"
	HookAllocate  Hook = "allocate"
	HookPlaced    Hook = "placed"
	HookReleased  Hook = "released"
)

// Hooks lists every hook, in the order in which a plugin meets them.
func Hooks() []Hook {
	return []Hook{HookConfigure, HookFilter, HookScore, HookNormalize, HookPick, HookAllocate, HookPlaced, HookReleased}
}

// Export is the name under which a guest exports the hook.
func (h Hook) Export() string { return "berth_" + string(h) }

// A Status is what a hook returns.
type Status uint32

// The statuses.
const (
	StatusOK         Status = 0 // the answers given stand
	StatusAbstain    Status = 1 // the plugin has no opinion on this request
	StatusRefuse     Status = 2 // pick and allocate: nothing can be placed
	StatusBadRequest Status = 3 // the request, or the configuration, is at fault
	StatusFailed     Status = 4 // the plugin is at fault
)

// What a host function returns in place of a length or a code.
const (
	Unsupported = -1 // the host doesn't know this column, field or answer
	Absent      = -2 // there is no such value
)

// A Field is a part of the request, or of the call, that a guest can ask for.
type Field uint32

// The fields. Numbers are little-endian and text is UTF-8.
const (
	FieldID        Field = 1  // text
	FieldCount     Field = 2  // u32: the members still to be placed
	FieldDemands   Field = 3  // by name, for each: i64 thousandths, u32 length, name
	FieldDemand    Field = 4  // i64 thousandths of the named resource
	FieldLabel     Field = 5  // text: the value of the named label
	FieldSpec      Field = 6  // JSON: the named key of spec
	FieldTime      Field = 7  // i64 nanoseconds since 1970
	FieldSeed      Field = 8  // u64 from which to derive random numbers
	FieldResources Field = 9  // for each resource with the named prefix: u32 length, name
	FieldConfig    Field = 10 // JSON, during configure
	FieldCause     Field = 11 // u32 Cause, during released
	FieldRoles     Field = 12 // during a pick with roles, for each: u32 count, u32 length, name
	FieldNeeds     Field = 13 // during a pick with roles: what a member of the named role takes, laid out as FieldDemands
	// FieldWithFull is a u32, during filter. 1 says that the batch has the full candidates too.
	// 0 says that the host will call again with them, and will ignore this call's answers.
	FieldWithFull Field = 14
	// FieldRoomMayGrow is a u32, during pick. It is 1 if a filter may give more room once some members are placed.
	FieldRoomMayGrow Field = 15
)

// Known reports whether this version of Berth has the field.
func (f Field) Known() bool { return f >= FieldID && f <= FieldRoomMayGrow }

// An Answer is a kind of result that a guest hands to the host.
type Answer uint32

// The answers.
const (
	AnswerManifest  Answer = 1  // JSON
	AnswerMessage   Answer = 2  // text that goes with a status
	AnswerReason    Answer = 3  // text; the first of a call is reason 1
	AnswerRejected  Answer = 4  // u32 per candidate: 0, or the number of a reason
	AnswerRoom      Answer = 5  // u32 per candidate: an upper bound on its room
	AnswerScores    Answer = 6  // f64 per candidate
	AnswerPicks     Answer = 7  // pairs of u32: index and members
	AnswerFallbacks Answer = 8  // u32 indices
	AnswerClaim     Answer = 9  // text: begins an allocation of this name
	AnswerChoice    Answer = 10 // text: the alternative that the allocation took
	AnswerDemand    Answer = 11 // i64 thousandths, then a resource's name
	AnswerRolePicks Answer = 12 // triples of u32: role, index and members
	AnswerShortlist Answer = 13 // u32, during configure: it takes the place of the manifest's shortlist
)

// A Cause says why members left a candidate.
type Cause uint32

// The causes. A plugin treats one that it doesn't know as CauseReleased.
const (
	CauseReleased Cause = 1 // the caller released them; the work ran
	CauseExpired  Cause = 2 // the lease ran out
	CauseRemoved  Cause = 3 // the candidate was removed
	CauseAborted  Cause = 4 // the caller released them; the work never started
)

// A LogLevel is the severity of a line that a guest logs.
type LogLevel uint32

// The log levels.
const (
	LogDebug LogLevel = 0
	LogInfo  LogLevel = 1
	LogWarn  LogLevel = 2
	LogError LogLevel = 3
)

// Limits on what crosses the boundary.
const (
	MaxName      = 1024    // bytes in an id, a name, a label's key or value, or a set's element
	MaxText      = 1024    // bytes kept of a message, a reason or a log line
	MaxReasons   = 1024    // reasons in one call of a filter
	MaxClaims    = 64      // allocations for one member
	MaxDemands   = 64      // resources in a request's demand, or in one allocation
	MaxRoles     = 32      // roles in a request
	MaxShortlist = 1024    // candidates in a picker's shortlist
	MaxManifest  = 1 << 16 // bytes in a manifest
)
