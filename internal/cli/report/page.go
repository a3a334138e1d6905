package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"

	"github.com/berth-scheduler/berth/internal/simulate"
)

//go:embed page.html
var pageSource string

type page struct {
	comparison
	Version  string
	Sections []section
	HeatMaps []figure
	Scale    template.CSS
}

type section struct {
	Title, Note string
	Figures     []figure
}

type figure struct {
	Title string
	SVG   template.HTML
}

// Page writes a simulation's result as a self-contained HTML page without scripts.
func Page(w io.Writer, result simulate.Result, version string) error {
	t, err := template.New("").Funcs(template.FuncMap{
		"text": func(text string) string { return truncate(text, 400) }, "culprit": culprit,
		"colour": func(profile int) template.CSS { return cssColour(lineColour(profile)) },
	}).Parse(pageSource)
	if err != nil {
		return err
	}
	p := page{comparison: comparison{result}, Version: version, Scale: loadScale()}
	if p.Sections, err = p.sections(); err != nil {
		return err
	}
	for _, profile := range p.Profiles {
		svg, err := p.heatMap(profile)
		if err != nil {
			return err
		}
		p.HeatMaps = append(p.HeatMaps, figure{profile.Profile, svg})
	}
	return t.Execute(w, p)
}

func (c comparison) sections() (_ []section, err error) {
	use := section{Title: "Use", Note: "The share of all capacity that is taken."}
	stranded := section{Title: "Stranded capacity", Note: "The share that is free, on candidates where no request of the trace that demands it would fit."}
	spread := section{Title: "Balance", Note: "Imbalance is the standard deviation of the candidates' loads. A load is the share taken of a candidate's fullest resource."}
	add := func(s *section, title string, asPercent bool, course func(simulate.Profile) simulate.TimeSeries) {
		if err == nil {
			s.Figures = append(s.Figures, figure{Title: title})
			s.Figures[len(s.Figures)-1].SVG, err = c.lineChart(asPercent, course)
		}
	}
	for _, name := range c.resources() {
		add(&use, name, true, func(p simulate.Profile) simulate.TimeSeries { return p.Resources[name].Use })
		if c.Profiles[0].Resources[name].Stranded != nil {
			add(&stranded, name, true, func(p simulate.Profile) simulate.TimeSeries { return *p.Resources[name].Stranded })
		}
	}
	add(&spread, "Imbalance", true, func(p simulate.Profile) simulate.TimeSeries { return p.Imbalance })
	if c.Queue {
		spread.Title += " and waiting"
		add(&spread, "Requests waiting", false, func(p simulate.Profile) simulate.TimeSeries { return p.Waiting.Queued })
	}
	if err != nil {
		return nil, err
	}
	queues, err := c.queueSection()
	return []section{use, queues, stranded, spread}, err
}

// truncate cuts text to length characters, adds an ellipsis if it cut any, and applies [Safe].
func truncate(text string, length int) string {
	if short := fmt.Sprintf("%.*s", length, text); len(short) < len(text) {
		text = short + "…"
	}
	return Safe(text)
}
