// Package gang measures Berth beside Kueue's topology-aware placement.
package gang
