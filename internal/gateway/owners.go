package gateway

import (
	"github.com/cespare/xxhash/v2"
	lru "github.com/hashicorp/golang-lru/v2"
)

// rememberedOwners is how many of the latest ids are kept, at about 150 bytes each.
const rememberedOwners = 100_000

// owners remembers which endpoint has each stored response or conversation.
type owners struct{ byID *lru.Cache[uint64, string] }

func newOwners() owners {
	cache, _ := lru.New[uint64, string](rememberedOwners) // it fails only for a size below 1
	return owners{cache}
}

func (o owners) note(id, address string) {
	if id != "" {
		o.byID.Add(xxhash.Sum64String(id), address)
	}
}

// of returns "" if the owner is not known.
func (o owners) of(id string) (address string) {
	if id != "" {
		address, _ = o.byID.Get(xxhash.Sum64String(id))
	}
	return address
}
