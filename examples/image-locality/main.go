// Command image-locality is a plugin as a port from kube-scheduler would be: its
// Score gives a raw quantity, and its Normalize brings that into 0 to 100. It
// prefers the candidate that has to pull the least.
//
//	"sets": {"images": ["trainer:v2"]}
//	"spec": {"images": [{"name": "trainer:v2", "mib": 9000}, {"name": "sidecar:v1", "mib": 40}]}
//
// Build it with
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o image-locality.wasm
package main

import (
	"slices"

	"github.com/berth-scheduler/berth/sdk"
)

const maxNodeScore = 100

func init() {
	sdk.Register(sdk.Define(sdk.Manifest{
		Name:        "image-locality",
		Description: "Prefers candidates that already have the request's images",
		Class:       sdk.Pure,
		Range:       &sdk.Range{0, maxNodeScore},
		SpecKeys:    []string{"images"},
	}, func() *locality { return new(locality) }))
}

func main() {}

type image struct {
	Name string `json:"name"`
	MiB  uint32 `json:"mib"`
}

type locality struct{ images sdk.Spec[[]image] }

// Score gives the mebibytes that are present, which may be far out of range.
func (l *locality) Score(b *sdk.Batch, scores []float64) error {
	images, err := l.images.Read(b, "images")
	if err != nil {
		return err
	}
	if images == nil {
		return sdk.ErrAbstain
	}
	present := b.Set("images")
	for _, image := range *images {
		code := present.Code(image.Name)
		for i := range scores {
			if slices.Contains(present.Of(i), code) {
				scores[i] += float64(image.MiB)
			}
		}
	}
	return nil
}

// Normalize gives 100 to the highest. The host checks the range after this.
func (*locality) Normalize(_ *sdk.Batch, scores []float64) error {
	if highest := slices.Max(scores); highest > 0 {
		for i := range scores {
			scores[i] = maxNodeScore * scores[i] / highest
		}
	}
	return nil
}
