package etcd

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/berth-scheduler/berth/internal/state/store"
	"github.com/berth-scheduler/berth/queue"
)

// A blob is the stored form of a log entry or of a snapshot: lines of text, compressed with gzip.
// A large one is cut into pieces. All but the last are stored first, as its parts. The last is stored
// with the header, and only that makes the blob exist. So a change of any size is all or nothing.

// pieceSize is a third of the 1.5 MiB that etcd takes in one request by default.
const pieceSize = 512 << 10

// eventKind is the kind of the lines that have an event.
const eventKind = "event"

// A header is the first line of the value of a log entry or of the snapshot.
type header struct {
	// Entry is the number of the log entry. For a snapshot, it is that of the last entry that it includes.
	Entry uint64 `json:"entry"`
	Parts int    `json:"parts"`
	// Size is the length of the lines.
	Size int64 `json:"size"`
	// Logged adds up the sizes of all log entries so far. It tells when the next snapshot is due.
	Logged int64 `json:"logged"`
}

func (h header) with(lastPiece []byte) string {
	line, _ := json.Marshal(h) // it has only numbers
	return string(line) + "\n" + string(lastPiece)
}

func splitHeader(value []byte) (h header, lastPiece []byte, err error) {
	line, lastPiece, _ := bytes.Cut(value, []byte("\n"))
	return h, lastPiece, json.Unmarshal(line, &h)
}

// content is what one or more blobs say.
type content struct {
	records store.Encoded
	events  [][]byte // the JSON of each
}

func newContent() content { return content{records: store.Encoded{}} }

func encodeContent(records store.Records) (c content, err error) {
	if c.records, err = records.Encode(); err != nil {
		return c, err
	}
	for i := range records.Events {
		event, err := json.Marshal(&records.Events[i])
		if err != nil {
			return c, err
		}
		c.events = append(c.events, append(event, '\n'))
	}
	return c, nil
}

// decodeEvents leaves out an event that it cannot read. A reader that needs it is then told that it is gone.
func decodeEvents(encoded [][]byte) []queue.Event {
	events := make([]queue.Event, 0, len(encoded))
	for _, data := range encoded {
		var e queue.Event
		if json.Unmarshal(data, &e) == nil {
			events = append(events, e)
		}
	}
	return events
}

// dropDeleted is for content that is the whole state, and not a change to it.
func (c *content) dropDeleted() {
	maps.DeleteFunc(c.records, func(_ store.Key, data []byte) bool { return data == nil })
}

// A compressor takes about a megabyte, which is too much to allocate for each write.
var compressors = sync.Pool{New: func() any {
	w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
	return w
}}

// pieces returns the blob, and the length of its lines. A line has a kind, an id in quotes and the JSON, with tabs between them.
func (c *content) pieces() (pieces [][]byte, size int64) {
	var compressed bytes.Buffer
	w, _ := compressors.Get().(*gzip.Writer)
	defer compressors.Put(w)
	w.Reset(&compressed)
	var line []byte
	add := func(key store.Key, data []byte) {
		line = append(strconv.AppendQuote(append(append(line[:0], key.Kind...), '\t'), key.ID), '\t')
		if line = append(line, data...); data == nil {
			line = append(line, '\n')
		}
		size += int64(len(line))
		_, _ = w.Write(line) // a buffer takes everything
	}
	for key, data := range c.records {
		add(key, data)
	}
	for _, data := range c.events {
		add(store.Key{Kind: eventKind}, data)
	}
	_ = w.Close()
	return slices.Collect(slices.Chunk(compressed.Bytes(), pieceSize)), size
}

// add takes in a later blob. The checksum of gzip reveals a piece that is missing or damaged.
func (c *content) add(blob []byte) error {
	r, err := gzip.NewReader(bytes.NewReader(blob))
	if err != nil {
		return err
	}
	text, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	for line := range bytes.Lines(text) {
		fields := bytes.SplitN(line, []byte("\t"), 3)
		if len(fields) != 3 {
			return errors.New("a line lacks a field")
		}
		id, err := strconv.Unquote(string(fields[1]))
		if err != nil {
			return fmt.Errorf("the id %.100q is not in quotes", fields[1])
		}
		var data []byte
		if string(fields[2]) != "\n" {
			data = bytes.Clone(fields[2]) // or one record would keep a whole blob in memory
		}
		if kind := string(fields[0]); kind == eventKind {
			c.events = append(c.events, data)
		} else {
			c.records[store.Key{Kind: kind, ID: id}] = data
		}
	}
	return nil
}
