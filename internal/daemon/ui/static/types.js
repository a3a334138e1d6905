// @ts-check
// The parts of the API's answers that the page uses. /openapi.json describes them in full.

/**
 * @template T
 * @typedef {{items: T[], next: string}} List
 */
/** @typedef {Record<string, number>} Amounts */
/** @typedef {Record<string, string>} Labels */

/** @typedef {{name: string, capacity: number, used: number, reserved: number, unavailable: number, free: number}} Resource */
/** @typedef {{id: string, group?: string, capacity?: number, taken?: number, cordoned?: boolean, lost?: boolean}} FleetItem */
/** @typedef {{labels: string[], resources: string[], group: string, resource: string, total: number, matched: number, items: FleetItem[]}} Fleet */
/**
 * @typedef {{id: string, labels?: Labels, capacity?: Amounts, used?: Amounts, reserved: Amounts, members: number,
 *   metrics?: Amounts, sets?: Record<string, string[]>, cordoned?: boolean, lost?: boolean, ttl?: string}} Candidate
 */

/** @typedef {{candidate: string, count: number, score: number, role?: string, allocations?: Record<string, {demand?: Amounts}>}} Placement */
/** @typedef {{name: string, count: number, demand?: Amounts, spec?: Record<string, unknown>}} Role */
/**
 * @typedef {{id: string, profile?: string, queue?: string, count?: number, demand?: Amounts, roles?: Role[], labels?: Labels,
 *   spec?: Record<string, unknown>, priority?: number, estimate?: string}} Request
 */
/** @typedef {Request & {placements: Placement[]}} Reservation */
/**
 * @typedef {Request & {state: "waiting" | "placed" | "preempted" | "degraded", arrived: string, started?: string, reason?: string, position?: number,
 *   expected_start?: string, placements?: Placement[], by?: string, missing?: number, deadline?: string, preemptions?: number}} Status
 */
/** @typedef {{name: string, parent?: string, quota?: Amounts, limit?: Amounts, used: Amounts, weight: number, share: number, waiting: number, running: number}} Queue */

/** @typedef {{raw: number | null, score: number, weight: number}} Score */
/** @typedef {{id: string, total?: number, scores?: Record<string, Score>, rejected_by?: string, reason?: string}} Verdict */
/**
 * @typedef {{profile: string, status: string, reason?: string, warnings?: string[], role?: string, considered: number,
 *   rejected?: {by: string, count: number, reason?: string}[], candidates?: Verdict[]}} Explanation
 */

/** @typedef {{hook: string, calls: number, mean_seconds: number, median_at_most_seconds?: number, p99_at_most_seconds?: number}} Latency */
/**
 * @typedef {{profile: string, name: string, roles: string[], canary_of?: string[], source?: string, digest?: string, sha256?: string, memory_bytes?: number, latency?: Latency[],
 *   manifest: {version?: string, description?: string},
 *   health: {faults: number, last_fault?: string, failing: boolean, resting_until?: string, not_pure?: string}}} Plugin
 */
/** @typedef {{time: string, ok: boolean, error?: string, started?: string[], needs_restart?: string[]}} Reload */
/** @typedef {{time: string, automatic: boolean, cause: string, from: string, to: string}} Rollback */
/** @typedef {List<Plugin> & {version: string, last_reload?: Reload, rollback?: Rollback}} Plugins */

/** @typedef {{status: string, reason?: string, placements?: Placement[]}} Outcome */
/**
 * @typedef {{profile: string, shadow: string, since: string, compared: number, different: number, failed: number, skipped: number,
 *   examples?: {time: string, request: string, live: Outcome, shadow: Outcome}[]}} Shadow
 */
/** @typedef {{items: Shadow[], canaries: {profile: string, canary: string, percent: number}[]}} Shadows */

export {};
