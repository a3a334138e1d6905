package host

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/berth-scheduler/berth/host/internal/meter"
	"github.com/berth-scheduler/berth/sdk"
)

const wasiModule = "wasi_snapshot_preview1"

// WASI's error numbers.
const (
	errnoSuccess = 0
	errnoBadFile = 8
	errnoInvalid = 28
)

const (
	maxWASIBytes = 64 << 10 // in one read of random bytes, or one write
	maxWASIItems = 64       // in one list of buffers or subscriptions
)

// wasiFunctions is as much of WASI as language runtimes need to start. It is
// our own because the work of wazero's grows with what the guest passes, and
// no deadline could interrupt it.
var wasiFunctions = map[string]hostFunction{
	"args_get":          returnsI32(i32s(2), succeed),
	"args_sizes_get":    returnsI32(i32s(2), (*hostCall).noEntries),
	"environ_get":       returnsI32(i32s(2), succeed),
	"environ_sizes_get": returnsI32(i32s(2), (*hostCall).noEntries),
	"clock_res_get":     returnsI32(i32s(2), (*hostCall).clockResolution),
	"clock_time_get":    returnsI32(i32+i64+i32, (*hostCall).clockTime),
	"random_get":        returnsI32(i32s(2), (*hostCall).random),
	"poll_oneoff":       returnsI32(i32s(4), (*hostCall).poll),
	"sched_yield":       returnsI32("", succeed),
	"fd_write":          returnsI32(i32s(4), (*hostCall).write),
	"proc_exit":         {meter.Signature{Params: i32}, (*hostCall).exit},

	// Standard libraries link these whether or not a plugin opens a file.
	"fd_close":            returnsI32(i32, noFile),
	"fd_fdstat_get":       returnsI32(i32s(2), noFile),
	"fd_fdstat_set_flags": returnsI32(i32s(2), noFile),
	"fd_filestat_get":     returnsI32(i32s(2), noFile),
	"fd_pread":            returnsI32(i32s(3)+i64+i32, noFile),
	"fd_prestat_dir_name": returnsI32(i32s(3), noFile),
	"fd_prestat_get":      returnsI32(i32s(2), noFile),
	"fd_read":             returnsI32(i32s(4), noFile),
	"fd_readdir":          returnsI32(i32s(3)+i64+i32, noFile),
	"fd_seek":             returnsI32(i32+i64+i32s(2), noFile),
	"path_filestat_get":   returnsI32(i32s(5), noFile),
	"path_open":           returnsI32(i32s(5)+i64+i64+i32s(2), noFile),
	"path_readlink":       returnsI32(i32s(6), noFile),
}

func succeed(*hostCall) int32 { return errnoSuccess }

func noFile(*hostCall) int32 { return errnoBadFile }

func (c *hostCall) putU32(argument int, value uint32) {
	binary.LittleEndian.PutUint32(c.span(c.u32(argument), 4), value)
}

func (c *hostCall) noEntries() int32 {
	c.putU32(0, 0)
	c.putU32(1, 0)
	return errnoSuccess
}

func (c *hostCall) clockResolution() int32 {
	binary.LittleEndian.PutUint64(c.span(c.u32(1), 8), 1)
	return errnoSuccess
}

var processStart = time.Now()

func (c *hostCall) clockTime() int32 {
	const realTime = 0
	nanoseconds := int64(time.Since(processStart))
	if c.u32(0) == realTime {
		nanoseconds = time.Now().UnixNano()
	}
	binary.LittleEndian.PutUint64(c.span(c.u32(2), 8), uint64(nanoseconds))
	return errnoSuccess
}

func (c *hostCall) random() int32 {
	buffer := c.bytes(0)
	if len(buffer) > maxWASIBytes {
		return errnoInvalid
	}
	_, _ = rand.Read(buffer) // it never fails
	return errnoSuccess
}

// poll reports every subscription as due, so that a guest never sleeps.
func (c *hostCall) poll() int32 {
	const subscriptionSize, eventSize = 48, 32
	count := uint64(c.u32(2))
	if count == 0 || count > maxWASIItems {
		return errnoInvalid
	}
	subscriptions, events := c.span(c.u32(0), count*subscriptionSize), c.span(c.u32(1), count*eventSize)
	for i := range count {
		var event [eventSize]byte
		subscription := subscriptions[i*subscriptionSize:]
		copy(event[:8], subscription) // the guest's own tag
		event[10] = subscription[8]   // the type of event
		copy(events[i*eventSize:], event[:])
	}
	c.putU32(3, uint32(count))
	return errnoSuccess
}

// write sends standard output and standard error to the log.
func (c *hostCall) write() int32 {
	const stdout, stderr = 1, 2
	if fd := c.u32(0); fd != stdout && fd != stderr {
		return errnoBadFile
	}
	written := 0
	for list := c.span(c.u32(1), 8*uint64(min(c.u32(2), maxWASIItems))); len(list) > 0; list = list[8:] {
		data := c.span(binary.LittleEndian.Uint32(list), uint64(binary.LittleEndian.Uint32(list[4:])))
		data = data[:min(len(data), maxWASIBytes-written)]
		c.output.write(data)
		written += len(data)
	}
	c.putU32(3, uint32(written))
	return errnoSuccess
}

func (c *hostCall) exit() int32 {
	c.abort(&sdk.Fault{Kind: sdk.FaultExit, Message: fmt.Sprintf("exited with status %d", c.u32(0))})
	return 0
}
