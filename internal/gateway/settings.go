package gateway

import (
	"fmt"
	"math"
	"slices"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
)

func checkSettings(c *berth.GatewayConfig) error {
	const maxBlocks, maxInFlight = engine.MaxSpecBytes / 32, 1_000_000
	switch {
	case c.MaxBlocks > maxBlocks:
		return fmt.Errorf("max_blocks is %d; the limit is %d", c.MaxBlocks, maxBlocks)
	case c.MaxInFlight > maxInFlight:
		return fmt.Errorf("max_in_flight is %d; the limit is %d, and leaving it out means no limit", c.MaxInFlight, maxInFlight)
	case c.Retries < 0 || c.Retries >= maxAttempts:
		return fmt.Errorf("retries is %d; want 0 to %d", c.Retries, maxAttempts-1)
	}
	for header, label := range c.Headers {
		if label == "model" {
			return fmt.Errorf("headers.%s: the label model comes from the body; choose another", header)
		}
	}
	return nil
}

// priorityOf takes any number that the settings may have, and returns one that the engine takes even when it is doubled.
func priorityOf(c *berth.GatewayConfig, objective string) int {
	return min(max(c.Priorities[objective], math.MinInt32/2), math.MaxInt32/2)
}

func checkRole(c *berth.GatewayConfig, labels map[string]string) error {
	if role := labels[roleLabel]; c.PrefillProfile != "" && role != "encode" && !slices.Contains(decodeRoles, role) && !slices.Contains(prefillRoles, role) {
		return fmt.Errorf(`the label %s is %q; want "prefill", "decode" or "prefill-decode"`, roleLabel, role)
	}
	return nil
}
