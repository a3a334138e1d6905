package scrape

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

const (
	timeout  = time.Second
	maxBytes = 4 << 20
)

// These errors say why a server gave no page. Any other error is from a server that is up.
var (
	// ErrUnreachable means that the server did not answer in time, or answered with a 5xx status.
	ErrUnreachable = errors.New("unreachable")
	// ErrAbsent is an [ErrUnreachable] from a server that takes no connection, or that answers 503, as one does while it loads.
	ErrAbsent = fmt.Errorf("%w", ErrUnreachable)
	// ErrDenied means that the server wants a key, or another key.
	ErrDenied = errors.New("check api_key_file")
)

// NewTransport returns a transport for scrapers to share.
func NewTransport() *http.Transport {
	// Connecting has less time than the whole call, so that a host that is gone can be told from a slow server.
	return &http.Transport{DialContext: (&net.Dialer{Timeout: timeout * 9 / 10}).DialContext}
}

// FailedToConnect reports whether an error of an HTTP client came before the server had anything of the request.
func FailedToConnect(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "dial"
}

// get passes a page to a function, which must read it to its end.
func (s *Scraper) get(ctx context.Context, address, path, accept string, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+path, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Accept", accept)
	if key := s.Key(); key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	response, err := s.Transport.RoundTrip(request) // unlike a client, it follows no redirect
	if FailedToConnect(err) {
		return fmt.Errorf("%w: %w", ErrAbsent, err)
	} else if err != nil {
		return fmt.Errorf("%w: %s: %w", ErrUnreachable, path, err)
	}
	defer response.Body.Close()
	switch status := response.StatusCode; {
	case status == http.StatusServiceUnavailable:
		return fmt.Errorf("%w: %s answers %s", ErrAbsent, path, response.Status)
	case status >= http.StatusInternalServerError:
		return fmt.Errorf("%w: %s answers %s", ErrUnreachable, path, response.Status)
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("%s answers %s; %w", path, response.Status, ErrDenied)
	case status != http.StatusOK:
		return fmt.Errorf("%s answers %s", path, response.Status)
	}
	limited := &io.LimitedReader{R: response.Body, N: maxBytes + 1}
	err = read(limited)
	if limited.N == 0 {
		return fmt.Errorf("%s is over the limit of %d MiB", path, maxBytes>>20)
	}
	return err
}
