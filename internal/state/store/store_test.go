package store_test

import (
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/state/store"
	"github.com/berth-scheduler/berth/internal/testkit/storetest"
)

func TestTheFileIsAStore(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() store.Store {
		dir := t.TempDir()
		return func() store.Store {
			s, err := store.Open(dir, hclog.NewNullLogger())
			require.NoError(t, err)
			return s
		}
	})
}
