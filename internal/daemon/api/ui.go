package api

import (
	"net/http"

	"github.com/berth-scheduler/berth/internal/daemon/ui"
)

func (s *server) webPage(c call) error {
	ui.Serve(c.w, c.Request, ui.Page)
	return nil
}

func (s *server) webFile(c call) error {
	name := c.PathValue("file")
	if name == "" || name == ui.Page {
		// http.Redirect would make the address absolute, and so lose the path prefix of a reverse proxy.
		c.w.Header().Set("Location", "../ui")
		c.w.WriteHeader(http.StatusFound)
		return nil
	}
	if !ui.Serve(c.w, c.Request, name) {
		return refuse(http.StatusNotFound, "the web view has no file %.100q; open /ui", name)
	}
	return nil
}
