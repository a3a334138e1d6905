package scrape

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Model is an entry in a server's list of models.
type Model struct {
	ID string `json:"id"`
	// Parent is the base model of an adapter.
	Parent string `json:"parent"`
	// Aliases are further names, which llama.cpp doesn't list as entries of their own.
	Aliases []string `json:"aliases"`
	// Entry is all that the server says of the model.
	Entry jsontext.Value `json:"-"`
}

// Models asks a server what it serves.
func (s *Scraper) Models(ctx context.Context, address string) (models []Model, err error) {
	err = s.get(ctx, address, "/v1/models", "application/json", func(page io.Reader) error {
		var list struct {
			Data []jsontext.Value `json:"data"`
		}
		if err := json.UnmarshalRead(page, &list); err != nil {
			return fmt.Errorf("/v1/models has no list of models: %w", err)
		}
		for _, entry := range list.Data {
			if m := (Model{Entry: entry}); json.Unmarshal(entry, &m) == nil && m.ID != "" {
				models = append(models, m)
			}
		}
		if len(models) == 0 {
			return errors.New("/v1/models lists no model")
		}
		return nil
	})
	return models, err
}
