// Package ui holds the files of the web view. They have no data in them: the page reads that from the API.
//
// The files are served as they are written, so there is nothing to build. static/main.js says how they fit together.
package ui

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"time"
)

//go:embed static
var files embed.FS

// Page is the name of the file that a browser opens first. Its links expect it to be served at /ui, and the other files below that.
const Page = "index.html"

// policy lets the page load only the daemon's own files, and call only the daemon.
// With Trusted Types and no policy for them, the browser refuses to turn any string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes takes the place of the system's table, which is wrong about scripts on some machines.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Serve answers with a file. If there is none of that name, it writes nothing and returns false.
func Serve(w http.ResponseWriter, r *http.Request, name string) (found bool) {
	content, err := files.ReadFile("static/" + name)
	if err != nil {
		return false
	}
	header := w.Header()
	header.Set("Content-Type", contentTypes[path.Ext(name)])
	header.Set("Content-Security-Policy", policy)
	header.Set("Referrer-Policy", "no-referrer")
	// The browser asks each time, so that it never mixes the files of two versions of Berth.
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
	return true
}
