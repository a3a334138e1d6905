package report

import (
	"cmp"
	"fmt"
	"html/template"
	"image"
	"image/color"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/palette/moreland"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/berth-scheduler/berth/internal/simulate"
)

var (
	textColour = color.NRGBA{0x57, 0x60, 0x6a, 0xff}
	gridColour = color.NRGBA{0xe3, 0xe7, 0xeb, 0xff}
	// The Okabe-Ito palette, whose colours colour-blind readers can tell apart.
	lineColours = []color.NRGBA{{0x00, 0x72, 0xb2, 0xff}, {0xd5, 0x5e, 0x00, 0xff}, {0x00, 0x9e, 0x73, 0xff}, {0xcc, 0x79, 0xa7, 0xff}, {0xe6, 0x9f, 0x00, 0xff}, {0x56, 0xb4, 0xe9, 0xff}}
)

func lineColour(profile int) color.NRGBA { return lineColours[profile%len(lineColours)] }

func cssColour(c color.NRGBA) template.CSS {
	return template.CSS(fmt.Sprintf("#%02x%02x%02x", c.R, c.G, c.B))
}

// newPlot returns a plot whose x axis spans the replay, in time or in requests. Divide x
// values by unit before plotting them: for an axis in hours, unit is 3600.
func (c comparison) newPlot() (p *plot.Plot, unit float64) {
	p, unit = plot.New(), 1
	for _, profile := range c.Profiles {
		p.X.Max = max(p.X.Max, slices.Max(profile.At))
	}
	p.X.Label.Text = "requests"
	if c.Timed {
		unit, p.X.Label.Text = timeUnit(p.X.Max)
		p.X.Label.Text = "time (" + p.X.Label.Text + ")"
	}
	p.X.Min, p.X.Max = 0, p.X.Max/unit
	p.X.Tick.Marker, p.Y.Tick.Marker = roundTicks(""), roundTicks("")
	sans := font.Font{Typeface: "Liberation", Variant: "Sans", Size: 9}
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Padding, axis.Color, axis.Tick.Color, axis.Tick.Length = 0, gridColour, gridColour, 4
		axis.Label.TextStyle.Font, axis.Label.TextStyle.Color, axis.Tick.Label.Font, axis.Tick.Label.Color = sans, textColour, sans, textColour
	}
	return p, unit
}

// roundTicks uses the library's major ticks only, and adds a suffix to their labels.
func roundTicks(suffix string) plot.TickerFunc {
	return func(low, high float64) []plot.Tick {
		ticks := slices.DeleteFunc(plot.DefaultTicks{}.Ticks(low, high), plot.Tick.IsMinor)
		for i, t := range ticks {
			ticks[i].Label = fmt.Sprintf("%.8g%s", t.Value, suffix)
		}
		return ticks
	}
}

// inlineSVG draws a plot as an svg element. The result is safe to embed as HTML, because the
// library escapes all the text that it draws.
func inlineSVG(p *plot.Plot, height vg.Length) (template.HTML, error) {
	const width, margin = 280, 6
	canvas := vgsvg.New(width, height)
	p.Draw(draw.Crop(draw.New(canvas), 0, -margin, 0, -margin))
	var svg strings.Builder
	_, err := canvas.WriteTo(&svg)
	_, element, _ := strings.Cut(svg.String(), "<svg")
	return template.HTML("<svg" + strings.ReplaceAll(element, "<image ", `<image preserveAspectRatio="none" `)), err
}

// A mark is a dashed line across a chart, in the colour of a profile.
type mark struct {
	profile int
	value   float64
}

func (c comparison) lineChart(asPercent bool, course func(simulate.Profile) simulate.TimeSeries, marks ...mark) (template.HTML, error) {
	p, unit := c.newPlot()
	scale := 1.0
	if asPercent {
		scale, p.Y.Tick.Marker = 100, roundTicks("%")
	}
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = nil, gridColour
	p.Add(grid)
	for i, profile := range c.Profiles {
		points := make(plotter.XYs, len(course(profile).Series))
		for j, value := range course(profile).Series {
			points[j] = plotter.XY{X: profile.At[j] / unit, Y: value * scale}
		}
		line, err := plotter.NewLine(points)
		if err != nil {
			return "", err
		}
		line.Color, line.Width = lineColour(i), 1.4
		p.Add(line)
	}
	for _, m := range marks {
		line := plotter.NewFunction(func(float64) float64 { return m.value })
		line.Color, line.Dashes, line.Samples = lineColour(m.profile), []vg.Length{4, 3}, 2
		p.Add(line)
		p.Y.Max = max(p.Y.Max, m.value)
	}
	p.Y.Min, p.Y.Max = 0, max(p.Y.Max*1.05, 1)
	return inlineSVG(p, 170)
}

// loadColours returns a colour for each load, from light for idle to dark for full.
func loadColours() []color.Color {
	shades, _ := moreland.NewLuminance([]color.Color{ // it fails only if the colours do not rise in luminance
		color.NRGBA{0x08, 0x1d, 0x58, 0xff}, color.NRGBA{0x1d, 0x91, 0xc0, 0xff}, color.NRGBA{0xa8, 0xdd, 0xb5, 0xff}, color.NRGBA{0xf8, 0xfa, 0xe8, 0xff},
	})
	shades.SetMax(1)
	colours := shades.Palette(simulate.FullLoad + 1).Colors()
	slices.Reverse(colours)
	return colours
}

func loadScale() template.CSS {
	var stops []string
	for shade := range slices.Chunk(loadColours(), simulate.FullLoad/10) {
		c, _ := color.NRGBAModel.Convert(shade[0]).(color.NRGBA)
		stops = append(stops, string(cssColour(c)))
	}
	return template.CSS("linear-gradient(to right," + strings.Join(stops, ",") + ")")
}

// heatMap draws each candidate's load over the replay, with the busiest candidate on top. The
// cells are drawn as one bitmap, which keeps the page small however many there are.
func (c comparison) heatMap(profile simulate.Profile) (template.HTML, error) {
	const maxRows, maxNamed = 160, 16
	sums, order := make([]int, len(profile.Candidates)), make([]int, len(profile.Candidates))
	for _, loads := range profile.Loads {
		for i, load := range loads {
			if load != simulate.Absent {
				sums[i] += int(load)
			}
		}
	}
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(sums[b], sums[a]) })

	rows := min(len(order), maxRows)
	cells := image.NewPaletted(image.Rect(0, 0, len(profile.Loads), rows), append(loadColours(), color.Transparent))
	for x, loads := range profile.Loads {
		for y := range rows {
			cells.SetColorIndex(x, y, meanLoad(loads, order[y*len(order)/rows:(y+1)*len(order)/rows]))
		}
	}
	p, unit := c.newPlot()
	p.Add(plotter.NewImage(cells, 0, 0, slices.Max(profile.At)/unit, float64(len(order))))
	p.Y.Label.Text = "candidates"
	if len(order) <= maxNamed {
		var names plot.ConstantTicks
		for y, i := range order {
			names = append(names, plot.Tick{Value: float64(len(order)-y) - 0.5, Label: truncate(profile.Candidates[i], 16)})
		}
		p.Y.Label.Text, p.Y.Tick.Marker = "", names
	}
	return inlineSVG(p, 220)
}

// meanLoad returns the candidates' mean load, which is also an index into the heat map's
// palette. If all of them are absent, it returns the index of the transparent colour.
func meanLoad(loads []uint8, candidates []int) uint8 {
	sum, present := 0, 0
	for _, i := range candidates {
		if i < len(loads) && loads[i] != simulate.Absent {
			sum, present = sum+int(loads[i]), present+1
		}
	}
	if present == 0 {
		return simulate.FullLoad + 1
	}
	return uint8(sum / present)
}
