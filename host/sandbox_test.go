package host_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/host"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/sdk"
)

const spin = `(loop $again (br $again))`

func TestATimeoutNeverFailsTheNextRequest(t *testing.T) {
	r := run(t, plugintest.Misbehaving(t, spin, ""), host.Limits{Timeout: 2 * time.Millisecond})
	for range 100 {
		require.EqualError(t, r.marked(""), "filter guest: deadline of 2ms exceeded")
		require.NoError(t, r.plain())
	}
}

func TestRunawayGuestsAreStoppedWhileOthersGoOn(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var tree strings.Builder
	for i := range 40 {
		fmt.Fprintf(&tree, "(func $f%d (call $f%d) (call $f%[2]d))\n", i, i+1)
	}
	for name, c := range map[string]struct {
		instructions, fields string
		want                 sdk.FaultKind
	}{
		"an endless loop":             {spin, "", sdk.FaultDeadline},
		"a tree of calls":             {"(call $f0)", tree.String() + "(func $f40)", sdk.FaultDeadline},
		"huge fills":                  {`(drop (memory.grow (i32.const 1000))) (loop $l (memory.fill (i32.const 0) (i32.const 1) (i32.const 60000000)) (br $l))`, "", sdk.FaultDeadline},
		"fills of a table":            {`(loop $l (table.fill 0 (i32.const 0) (ref.null func) (i32.const 100000)) (br $l))`, "(table 100000 funcref)", sdk.FaultDeadline},
		"endless calls to the host":   {`(loop $l (drop (call $marked)) (br $l))`, "", sdk.FaultDeadline},
		"a loop shaped like Go's":     {`(loop $l (block $b (block $a (br_table $a $b (local.get $i))) (local.set $i (i32.const 1)) (br $l)) (local.set $i (i32.const 0)) (br $l))`, "", sdk.FaultDeadline},
		"endless recursion":           {"(call $f)", "(func $f (call $f))", sdk.FaultStack},
		"recursion through the table": {"(call $f)", "(type $t (func)) (table 1 funcref) (elem (i32.const 0) $f) (func $f (call_indirect (type $t) (i32.const 0)))", sdk.FaultStack},
	} {
		t.Run(name, func(t *testing.T) {
			guest := plugintest.Misbehaving(t, c.instructions, c.fields)
			r := run(t, guest, host.Limits{Timeout: 100 * time.Millisecond})
			requireFault(t, r.marked(""), c.want)
			require.NoError(t, r.plain())
			if c.want != sdk.FaultDeadline {
				return
			}

			r = run(t, guest, host.Limits{Timeout: time.Hour})
			ctx, cancel := context.WithCancel(t.Context())
			stopped := make(chan error)
			go func() {
				_, err := r.Schedule(ctx, engine.Request{ID: "r", Labels: map[string]string{"mark": ""}})
				stopped <- err
			}()
			for range 3 {
				time.Sleep(time.Millisecond)
				runtime.GC() // it would wait for ever on a guest that never yields
				require.NoError(t, r.plain())
			}
			cancel()
			require.ErrorIs(t, <-stopped, context.Canceled)
		})
	}
}

func TestCancellingStopsAGuestThroughNoFaultOfItsOwn(t *testing.T) {
	r := run(t, plugintest.Misbehaving(t, spin, ""), host.Limits{Timeout: time.Hour})
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err := r.Schedule(ctx, engine.Request{ID: "r", Labels: map[string]string{"mark": ""}})
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.Zero(t, r.plugin.Health())
	require.NoError(t, r.plain())
}

func TestAGuestThatLeaksIsReplacedAndItsMemoryFreed(t *testing.T) {
	const limit = 32 << 20
	leak := plugintest.Misbehaving(t, `(i32.store (i32.mul (memory.grow (i32.const 1)) (i32.const 65536)) (i32.const 1))`, "")
	restarts, faults := 0, 0
	r := newRig(t, load(t, host.New(host.Options{}), leak, host.Limits{Memory: limit}), engine.Observer{Restarted: func(engine.PluginRef) { restarts++ }})
	before := plugintest.VirtualMemory(t)
	for range 40*512 + 1 {
		if err := r.marked(""); err != nil {
			assert.Equal(t, "memory limit of 32MiB exceeded", requireFault(t, err, sdk.FaultMemory).Message)
			faults++
		}
		require.LessOrEqual(t, r.module.Memory(), int64(limit))
	}
	assert.Equal(t, []int{40, 40}, []int{faults, restarts})
	assert.Less(t, plugintest.VirtualMemory(t), before+10*limit)
}

func TestATableCannotGrowWithoutBound(t *testing.T) {
	grow := `(if (i32.ge_s (table.grow 0 (ref.null func) (i32.const 200000)) (i32.const 0)) (then (unreachable)))`
	require.NoError(t, run(t, plugintest.Misbehaving(t, grow, "(table 1 funcref)"), host.Limits{}).marked(""))
}

func TestParallelCallsNeverShareAnInstance(t *testing.T) {
	// It keeps the request's mark in a global for a while, and then gives it as its message.
	r := run(t, plugintest.Misbehaving(t, `
		(drop (call $request (i32.const 5) (i32.const 0) (i32.const 4) (i32.const 1024) (i32.const 8)))
		(global.set $echo (i64.load (i32.const 1024)))
		(loop $l (br_if $l (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 100000))))
		(i64.store (i32.const 2048) (global.get $echo))
		(drop (call $answer (i32.const 2) (i32.const 2048) (i32.const 8)))
		(return (i32.const 3))`, `(global $echo (mut i64) (i64.const 0))`), host.Limits{Timeout: time.Minute})
	var callers sync.WaitGroup
	var answered atomic.Int64
	for caller := range 64 {
		callers.Go(func() {
			for i := 0; ; i++ {
				mark := fmt.Sprintf("%02d/%05d", caller, i)
				if err := r.marked(mark); !assert.Error(t, err) || err.Error() != "filter guest: "+mark {
					assert.ErrorIs(t, err, engine.ErrClosed)
					return
				}
				answered.Add(1)
			}
		})
	}
	require.Eventually(t, func() bool { return answered.Load() > 2000 }, time.Minute, time.Millisecond)
	assert.LessOrEqual(t, r.module.Memory(), int64(max(4, runtime.GOMAXPROCS(0))<<16), "the pool is bounded")
	require.NoError(t, r.plugin.Close())
	require.NoError(t, r.module.Close())
	callers.Wait()
	assert.Zero(t, r.module.Memory())
}

func TestAGuestThatBreaksTheABIEndsItsInstance(t *testing.T) {
	answer := func(kind, address, size int) string {
		return fmt.Sprintf("(drop (call $answer (i32.const %d) (i32.const %d) (i32.const %d)))", kind, address, size)
	}
	for want, instructions := range map[string]string{
		"passed 8 bytes at address 65532, outside its memory":  answer(4, 65532, 8),
		"passed 4294967295 bytes at address 1":                 answer(2, 1, -1),
		"gave 4 bytes of rejections for 2 candidates; want 8":  answer(4, 1024, 4),
		"gave answer 6, which belongs to another hook":         answer(6, 1024, 16),
		"rejected a candidate for reason 7, but gave 0":        "(i32.store (i32.const 1024) (i32.const 7))" + answer(4, 1024, 8),
		"gave over 1024 reasons":                               "(loop $l " + answer(3, 0, 4) + " (br $l))",
		"returned status -5":                                   "(return (i32.const -5))",
		"passed 16 bytes at address 65528, outside its memory": "(drop (call $column (i32.const 1) (i32.const 0) (i32.const 0) (i32.const 65528) (i32.const 16)))",
	} {
		r := run(t, plugintest.Misbehaving(t, instructions, ""), host.Limits{})
		assert.Contains(t, requireFault(t, r.marked(""), sdk.FaultMalformed).Message, want)
		assert.Zero(t, r.module.Memory())
		require.NoError(t, r.plain())
	}
	silent := plugintest.Guest(t, `"hooks": ["score"]`, `(func (export "berth_score") (param i32) (result i32) (i32.const 0))`)
	require.EqualError(t, run(t, silent, host.Limits{}).plain(), "scorer guest: returned without scores; answer with them, or abstain")
}

func TestATrapNamesItsFunctions(t *testing.T) {
	r := run(t, plugintest.Misbehaving(t, "(call $culprit)", "(func $culprit (drop (i32.div_u (i32.const 1) (i32.const 0))))"), host.Limits{})
	fault := requireFault(t, r.marked(""), sdk.FaultTrap)
	assert.Equal(t, "trap: integer divide by zero", fault.Message)
	assert.Regexp(t, `(?s)culprit.*filter`, fault.Stack)
}

func TestAGuestCannotFloodTheLog(t *testing.T) {
	var log recordedLog
	chatty := plugintest.Misbehaving(t, `(loop $l (call $log (i32.const 2) (i32.const 0) (i32.const 4)) (br $l))`, "")
	r := newRig(t, load(t, host.New(host.Options{Logger: log.logger()}), chatty, host.Limits{Timeout: 100 * time.Millisecond}), engine.Observer{})
	for range 5 {
		requireFault(t, r.marked(""), sdk.FaultDeadline)
	}
	logged := log.take()
	assert.Equal(t, 100, strings.Count(logged, "plugin says"))
	assert.Equal(t, 3, strings.Count(logged, "plugin instance ended"))
	assert.Contains(t, logged, "too much to log")
}

func TestAnOverloadedHostIsNotTheGuestsFault(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	count := `(loop $l (br_if $l (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 1000000))))`
	r := run(t, plugintest.Misbehaving(t, count, ""), host.Limits{Timeout: 300 * time.Millisecond})
	var busy sync.WaitGroup
	var done atomic.Bool
	for range 40 { // each takes 10 ms a turn
		busy.Go(func() {
			for !done.Load() {
				continue
			}
		})
	}
	assert.NoError(t, r.marked(""))
	done.Store(true)
	busy.Wait()
}
