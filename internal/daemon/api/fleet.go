package api

import "github.com/berth-scheduler/berth/internal/daemon/fleet"

func (s *server) showFleet(c call) error {
	limit, err := c.limit(defaultPageSize)
	if err != nil {
		return err
	}
	query := fleet.Query{Resource: c.query.Get("resource"), Match: c.query.Get("match"), Limit: limit}
	if c.query.Has("group") {
		query.Group = new(c.query.Get("group"))
	}
	return reply(c, s.fleet.Snapshot().Overview(query))
}
