package daemon

import (
	"context"
	"errors"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/daemon/api"
)

// rollBack goes on even if its caller leaves, as a reload does.
func (d *Daemon) rollBack(from string) (berth.Rollback, error) {
	r, err := d.scheduler.RollBack(d.serving, from)
	if err == nil {
		d.announcePlugins()
	}
	return r, err
}

func (d *Daemon) undoRollback() (api.Reload, error) {
	defer d.metrics.Reloading()()
	reloaded, err := d.scheduler.UndoRollback(d.serving)
	if errors.Is(err, context.Canceled) {
		return api.Reload{}, api.ErrStopping
	} else if errors.Is(err, berth.ErrNotFound) {
		return api.Reload{}, err
	}
	return d.recordOutcome("the rollback was undone", reloaded, err), err
}
