package daemon

import (
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/berth-scheduler/berth"
)

// checkPorts reports each pair of listeners whose addresses conflict. It does not bind any
// port.
func checkPorts(path string, config berth.Config) (err error) {
	type listener struct{ key, address string }
	listeners := []listener{{"server.listen", config.Server.Listen}}
	if g := config.Gateway; g != nil {
		listeners = append(listeners, listener{"gateway.listen", g.Listen}, listener{"gateway.ext_proc", g.ExtProc}, listener{"gateway.health_listen", g.HealthListen})
	}
	if k := config.Kubernetes; k != nil && !k.GatewayOnly {
		listeners = append(listeners, listener{"kubernetes.listen", k.Listen}, listener{"kubernetes.webhook_listen", k.WebhookListen})
	}
	for i, later := range listeners {
		for _, earlier := range listeners[:i] {
			if overlap(earlier.address, later.address) {
				err = errors.Join(err, fmt.Errorf("%s: %s is %q, and %s is %q; give each a port of its own", path, earlier.key, earlier.address, later.key, later.address))
			}
		}
	}
	return err
}

func overlap(a, b string) bool {
	hostA, portA := splitAddress(a)
	hostB, portB := splitAddress(b)
	return portA != 0 && portA == portB && (hostA == hostB || hostA == "" || hostB == "")
}

// splitAddress normalizes a listen address for comparison. The host "" means all interfaces,
// and the port 0 means that the system chooses one. Host names are not resolved, because the
// configuration may be checked on another machine.
func splitAddress(address string) (host string, port int) {
	host, portText, _ := net.SplitHostPort(address) // a malformed address is reported elsewhere
	port, _ = strconv.Atoi(portText)
	switch ip := net.ParseIP(host); {
	case host == "localhost":
		return "127.0.0.1", port
	case ip == nil:
		return host, port
	case ip.IsUnspecified():
		return "", port
	default:
		return ip.String(), port
	}
}
