package kube

import (
	"context"
	"crypto/rand"
	"os"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// campaign waits for the Lease and places gangs until it is lost, or the context
// ends. The Lease is given up only once this replica has stopped writing.
func (c *Cluster) campaign(ctx context.Context) {
	host, _ := os.Hostname() // it only makes the holder easier to find
	identity := host + "_" + rand.Text()[:8]
	elected, over := make(chan context.Context, 1), make(chan struct{})
	standing, resign := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(over)
		leaderelection.RunOrDie(standing, leaderelection.LeaderElectionConfig{
			Lock: &resourcelock.LeaseLock{
				LeaseMeta: metav1.ObjectMeta{Namespace: c.namespace, Name: c.config.Lease},
				Client:    c.lease, LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
			},
			LeaseDuration: c.config.LeaseDuration, RenewDeadline: c.config.LeaseDuration * 2 / 3, RetryPeriod: c.config.LeaseDuration * 2 / 15,
			ReleaseOnCancel: true,
			Callbacks:       leaderelection.LeaderCallbacks{OnStartedLeading: func(term context.Context) { elected <- term }, OnStoppedLeading: func() {}},
		})
	}()
	select {
	case <-ctx.Done():
	case term := <-elected:
		term, end := context.WithCancel(term)
		defer context.AfterFunc(ctx, end)()
		c.leading.Store(true)
		c.logger.Info("leading: this replica places gangs", "identity", identity)
		c.gangs.Lead(term)
		c.leading.Store(false)
		c.logger.Info("no longer leading")
	}
	resign()
	<-over
}
