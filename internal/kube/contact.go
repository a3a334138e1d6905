package kube

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

const (
	probeEvery = 3 * time.Second
	// lostAfter lets an API server restart, or a load balancer move to another one, without a replica becoming unready.
	lostAfter = 15 * time.Second
)

// contact knows whether the API server answers. The watches don't tell: one that is cut off looks like a quiet cluster.
type contact struct {
	last atomic.Pointer[time.Time] // of the last answer, or else of the start
}

// keep probes until the context ends. Every account may ask for the version.
func (c *contact) keep(ctx context.Context, client rest.Interface, logger hclog.Logger) {
	c.last.Store(new(time.Now()))
	failing := false
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		_, err := client.Get().AbsPath("/version").SetHeader("Accept", "application/json").Timeout(probeEvery).MaxRetries(0).DoRaw(ctx)
		if err == nil {
			c.last.Store(new(time.Now()))
		}
		if err != nil && !failing && ctx.Err() == nil {
			logger.Warn("the API server doesn't answer", "error", err)
		} else if err == nil && failing {
			logger.Info("the API server answers again")
		}
		failing = err != nil
	}, probeEvery)
}

func (c *contact) check() error {
	if last := c.last.Load(); last != nil && time.Since(*last) > lostAfter {
		return fmt.Errorf("the API server has not answered for %v", time.Since(*last).Truncate(time.Second))
	}
	return nil
}
