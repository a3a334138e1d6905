package devices

import "github.com/berth-scheduler/berth/sdk"

// priceWeight is the waste that taking a device counts as, if its model is insisted on in proportion to its free room.
const priceWeight = 0.3

// prices keeps tasks that can run anywhere off the models that other tasks insist on.
type prices struct {
	// Both are by the code of the model.
	free, price []float64
	codes       []uint32
}

// charge takes the price of an amount of each candidate's model off its score.
func (p *prices) charge(m *mix, models sdk.Labels, outcomes []outcome, amount int64, scores []float64) {
	modelOf, allFree := models.Codes(), 0.0
	p.free = p.free[:0]
	for i, code := range modelOf {
		for int(code) >= len(p.free) {
			p.free = append(p.free, 0)
		}
		p.free[code] += float64(outcomes[i].free)
		allFree += float64(outcomes[i].free)
	}
	p.price = sdk.Zeroed(p.price, len(p.free))
	for _, insisted := range m.insisted {
		free := 0.0
		p.codes = p.codes[:0]
		for _, model := range insisted.models {
			if code := models.Code(model); int64(code) < int64(len(p.free)) && p.free[code] > 0 {
				p.codes, free = append(p.codes, code), free+p.free[code]
			}
		}
		for _, code := range p.codes {
			p.price[code] += insisted.share / (free / allFree)
		}
	}
	perPrice := priceWeight * float64(amount) / whole
	for i, code := range modelOf {
		scores[i] -= float64(perPrice * p.price[code])
	}
}
