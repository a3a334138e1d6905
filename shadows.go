package berth

import (
	"slices"

	"github.com/berth-scheduler/berth/engine"
)

// Shadows reports how each profile's shadow differs from it, sorted by profile. It includes the decisions of siblings.
func (s *Scheduler) Shadows() []engine.ShadowReport {
	reports := s.engine.Shadows()
	for _, sibling := range (*s.engines.Load())[1:] {
		for _, more := range sibling.Shadows() {
			// During a reload, the engines have different shadows for a moment.
			if i := slices.IndexFunc(reports, func(r engine.ShadowReport) bool { return r.Profile == more.Profile && r.Shadow == more.Shadow }); i >= 0 {
				addReport(&reports[i], more)
			}
		}
	}
	return reports
}

func addReport(sum *engine.ShadowReport, more engine.ShadowReport) {
	sum.Compared += more.Compared
	sum.Different += more.Different
	sum.Failed += more.Failed
	sum.Skipped += more.Skipped
	sum.Examples = append(sum.Examples, more.Examples...)
	slices.SortStableFunc(sum.Examples, func(a, b engine.Difference) int { return b.Time.Compare(a.Time) })
	sum.Examples = sum.Examples[:min(len(sum.Examples), engine.MaxShadowExamples)]
}
