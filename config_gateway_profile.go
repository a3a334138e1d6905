package berth

// sessionLabel is the request label that session-affinity reads.
const sessionLabel = "session"

// defaultGatewayProfile weighs its scorers in requests. The weight of load-gap equals its default
// gap, so at light load a server loses 1 for each extra request. Every other weight is then the
// number of extra requests that its scorer can make up for.
//
// A session's server outweighs a cached prompt and a free KV cache together, so a shared system
// prompt doesn't draw a session away. load-gap outweighs all the others together, so a far busier
// server never beats the idlest.
func defaultGatewayProfile(hasSessions bool) Profile {
	scorer := func(name string, weight float64) Entry { return Entry{Plugin: builtinPrefix + name, Weight: &weight} }
	scorers := []Entry{scorer("load-gap", 20), scorer("prefix-cache", 6), scorer("kv-cache", 1)}
	if hasSessions {
		scorers = append(scorers, scorer("session-affinity", 8))
	}
	return Profile{Scorers: scorers, Picker: &Entry{Plugin: defaultPicker, Config: []byte(`{"fallbacks":2}`)}}
}

// hasSessions reports whether some header gives requests a session.
func (g *GatewayConfig) hasSessions() bool {
	for _, label := range g.Headers {
		if label == sessionLabel {
			return true
		}
	}
	return false
}
