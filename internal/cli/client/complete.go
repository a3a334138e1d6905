package client

import (
	"context"
	"net/url"
	"strings"
)

// A Collection is a list that may be too long to be read whole for a completion.
type Collection string

// The collections.
const (
	AllCandidates   Collection = candidatesPath
	AllEndpoints    Collection = endpointsPath
	AllRequests     Collection = requestsPath
	AllReservations Collection = reservationsPath
)

// IDs returns the ids in a collection that begin with a prefix. It reads only that part of the list.
func (c *Client) IDs(ctx context.Context, of Collection, prefix string) (ids []string, _ error) {
	type identified struct {
		ID string `json:"id"`
	}
	after := ""
	if last := len(prefix) - 1; last >= 0 && prefix[last] > 0 {
		// No id has the byte 0xff, so none lies between this text and the prefix.
		after = prefix[:last] + string([]byte{prefix[last] - 1, 0xff})
	}
	for {
		list, next, err := firstPage[identified](ctx, c, string(of), url.Values{"after": {after}})
		if err != nil {
			return nil, err
		}
		for _, item := range list.Values() {
			after = item.ID
			if !strings.HasPrefix(after, prefix) {
				return ids, nil
			}
			ids = append(ids, after)
		}
		if next == "" {
			return ids, nil
		}
	}
}
