//go:build !wasip1

package parsed

import "github.com/berth-scheduler/berth/abi"

func parse(dst, text []byte) int { return abi.ParseValue(dst, text, func() {}) }
