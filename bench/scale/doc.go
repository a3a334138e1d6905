// Package scale measures how Berth alone holds up as the cluster and the load
// grow. Each ratio is taken within one run, so a slow machine cancels out.
package scale
