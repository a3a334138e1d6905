//go:build !unix

package host

import "time"

// processorTime is not known here, which leaves the deadline on the clock.
func processorTime() time.Duration { return 0 }
