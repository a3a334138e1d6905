package report

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/cli/client"
	"github.com/berth-scheduler/berth/queue"
)

// This file has the tables and lines of a daemon's work: its requests, reservations and events.

// Requests lists requests, each with where it runs or why it waits.
func Requests(w io.Writer, requests []queue.Status) error {
	t := newTable(w, "")
	t.row("REQUEST", "QUEUE", "STATE", "POSITION", "PRIORITY", "AGE", "NEEDS", "PLACEMENT OR REASON")
	for _, s := range requests {
		position := none
		if s.Position > 0 {
			position = strconv.Itoa(s.Position)
		}
		t.row(s.ID, client.QueueOf(s.Request), string(s.State), position, strconv.Itoa(s.Priority), formatSpan(time.Since(s.Arrived)), formatNeeds(s.Request), whereOrWhy(s))
	}
	return t.Flush()
}

func formatNeeds(r berth.Request) string { return formatPairs(client.Needs(r), formatAmount) }

func formatPlacements(placements []berth.Placement) string {
	return cmp.Or(outcome(berth.Decision{Status: berth.StatusPlaced, Placements: placements}), none)
}

func whereOrWhy(s queue.Status) string {
	switch s.State {
	case queue.StateWaiting:
		return cmp.Or(s.Reason, none)
	case queue.StatePreempted:
		return formatPlacements(s.Placements) + "; must yield to " + s.By
	case queue.StateDegraded:
		return formatPlacements(s.Placements) + "; lacks " + Plural(s.Missing, "member")
	}
	return formatPlacements(s.Placements)
}

// Submitted says in one line how a request stands.
func Submitted(w io.Writer, s queue.Status) error {
	state := string(s.State) + " on"
	if s.State == queue.StateWaiting {
		state = fmt.Sprintf("waiting at position %d of the queue %s:", s.Position, client.QueueOf(s.Request))
	}
	_, err := fmt.Fprintf(w, "%s: %s %s\n", Safe(s.ID), Safe(state), Safe(whereOrWhy(s)))
	return err
}

// Reservations lists reservations.
func Reservations(w io.Writer, reservations []client.Reservation) error {
	t := newTable(w, "")
	t.row("REQUEST", "QUEUE", "NEEDS", "EXPIRES", "PLACEMENT")
	for _, r := range reservations {
		t.row(r.ID, client.QueueOf(r.Request), formatNeeds(r.Request), fromNow(r.Expires), formatPlacements(r.Placements))
	}
	return t.Flush()
}

// eventColumns has fixed widths, because the lines to come are not known.
const eventColumns = "%-7s  %-19s  %-9s  %-20s  %-12s  %s\n"

// EventHeader writes the line above those of [Event].
func EventHeader(w io.Writer) {
	fmt.Fprintf(w, eventColumns, "SEQ", "TIME", "EVENT", "REQUEST", "QUEUE", "DETAILS")
}

// Event writes one event as a line, in local time.
func Event(w io.Writer, e queue.Event) error {
	_, err := fmt.Fprintf(w, eventColumns, strconv.FormatUint(e.Seq, 10), e.Time.Local().Format(time.DateTime),
		Safe(string(e.Kind)), Safe(cmp.Or(e.Request, none)), Safe(cmp.Or(e.Queue, none)), Safe(eventDetails(e)))
	return err
}

func eventDetails(e queue.Event) string {
	var details []string
	if len(e.Placements) > 0 {
		details = append(details, "on "+formatPlacements(e.Placements))
	}
	if e.Waited > 0 {
		details = append(details, "waited "+formatSpan(time.Duration(e.Waited)))
	}
	if e.By != "" {
		details = append(details, "by "+e.By)
	}
	if e.Missing > 0 {
		details = append(details, "lacks "+Plural(e.Missing, "member"))
	}
	if !e.Deadline.IsZero() {
		details = append(details, "keeps its room for "+formatSpan(e.Deadline.Sub(e.Time)))
	}
	if e.Reason != "" {
		details = append(details, e.Reason)
	}
	return cmp.Or(strings.Join(details, "; "), none)
}
