package host

import "github.com/berth-scheduler/berth/host/internal/meter"

// WithoutMeter makes the host run modules as they are.
func (h *Host) WithoutMeter() *Host {
	h.cache.meterVersion = nil
	h.meter = func(binary []byte) (*meter.Module, error) {
		m, err := meter.Rewrite(binary)
		if err == nil {
			m.Binary = binary
		}
		return m, err
	}
	return h
}
