// Package e2e tests the berth binary and the examples as a user runs them.
package e2e
