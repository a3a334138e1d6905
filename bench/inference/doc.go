// Package inference measures Berth beside the Endpoint Picker of the Gateway API
// Inference Extension.
package inference
