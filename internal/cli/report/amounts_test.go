package report

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAmountsPrintAsPeopleWriteThem(t *testing.T) {
	for amount, want := range map[float64]string{
		0: "0", 0.5: "0.5", 0.001: "0.001", 1024: "1024", 320_000: "320000",
		1 << 20: "1Mi", 1500 << 20: "1500Mi", 256 << 30: "256Gi", 1536 << 30: "1.5Ti", 10_000 << 40: "10000Ti", 16 << 50: "16Pi",
		1e6: "1M", 64e9: "64G", 256<<30 + 1: "~256.0Gi", 263_847_123 << 10: "~251.6Gi",
	} {
		assert.Equal(t, want, formatAmount(amount))
	}
}

func TestSpansHaveAtMostTwoUnits(t *testing.T) {
	for span, want := range map[time.Duration]string{
		-time.Second: "0s", 45 * time.Second: "45s", 200 * time.Second: "3m20s", time.Hour + time.Second: "1h", 52*time.Hour + time.Minute: "2d4h",
	} {
		assert.Equal(t, want, formatSpan(span))
	}
}
