// Package kube measures Berth beside the resource plugins of kube-scheduler.
package kube
