package trace

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/input"
)

const (
	swfFields    = 18
	swfCandidate = "pool"
	swfResource  = "cpu"
	// The header's keys for the size of the machine.
	maxProcs = "MaxProcs"
	maxNodes = "MaxNodes"
)

// An swfLog is a file in the Standard Workload Format.
type swfLog struct {
	// sizes holds the header lines for maxProcs and maxNodes.
	sizes map[string]swfHeader
	jobs  []swfJob
}

type swfHeader struct {
	line  int
	value string
}

// An swfJob is one line of a log. Times are in seconds. The log has -1 for a value that is unknown.
type swfJob struct {
	line                                             int
	number, submit, run, size, estimate, user, group int64
}

type swfRequest struct {
	ID       string            `json:"id"`
	Labels   map[string]string `json:"labels,omitempty"`
	Demand   map[string]int64  `json:"demand"`
	Estimate berth.Duration    `json:"estimate,omitzero"`
	At       int64             `json:"at"`
	Duration int64             `json:"duration"`
}

// SWF converts a log in the Standard Workload Format of the Parallel Workloads Archive to JSON
// Lines. The machine becomes one candidate, and the jobs become requests. The notes tell the
// user what was left out or assumed.
func SWF(r io.Reader, part Part) (lines []byte, notes []string, err error) {
	log, err := readSWF(r)
	if err != nil {
		return nil, nil, err
	}
	processors, notes, err := log.processors()
	if err != nil {
		return nil, nil, err
	}
	if part == Candidates {
		return fmt.Appendf(nil, `{"id":%q,"capacity":{%q:%d}}`+"\n", swfCandidate, swfResource, processors), notes, nil
	}
	jobs, jobNotes, err := usableJobs(log.jobs, processors)
	if err != nil {
		return nil, nil, err
	}
	slices.SortFunc(jobs, func(a, b swfJob) int { return cmp.Or(cmp.Compare(a.submit, b.submit), cmp.Compare(a.number, b.number)) })
	for _, job := range jobs {
		if job.submit < 0 {
			return nil, nil, input.AtLine(job.line, fmt.Errorf("the submit time (field 2) is %d; give a time of 0 or more, or remove the job", job.submit))
		}
		line, _ := json.Marshal(job.request()) // strings, integers and durations cannot fail to encode
		lines = append(append(lines, line...), '\n')
	}
	return lines, append(notes, jobNotes...), nil
}

func readSWF(r io.Reader) (*swfLog, error) {
	text, err := readText(r)
	if err != nil {
		return nil, err
	}
	log := &swfLog{sizes: map[string]swfHeader{}}
	lineOfJob := map[int64]int{}
	number := 0
	for raw := range bytes.Lines(text) {
		number++
		line := strings.TrimSpace(string(raw))
		switch {
		case strings.ContainsRune(line, 0):
			err = errors.New("found bytes that are not UTF-8 text; unpack the file if it is an archive, or save it as UTF-8")
		case strings.HasPrefix(line, ";"):
			err = log.addComment(number, line[1:])
		case line != "":
			err = log.addJob(number, line, lineOfJob)
		}
		if err != nil {
			return nil, input.AtLine(number, err)
		}
	}
	if len(log.jobs) == 0 {
		return nil, input.AtLine(1, errors.New("it has no jobs; want a log in the Standard Workload Format, with a line for each job"))
	}
	return log, nil
}

// addComment keeps a comment that gives the machine's size, such as "MaxProcs: 128".
func (l *swfLog) addComment(line int, comment string) error {
	name, value, found := strings.Cut(comment, ":")
	value, _, _ = strings.Cut(value, "(") // the sizes of partitions may follow
	value = strings.TrimSpace(value)
	for _, key := range []string{maxProcs, maxNodes} {
		if !found || !strings.EqualFold(strings.TrimSpace(name), key) {
			continue
		}
		if earlier, repeated := l.sizes[key]; repeated && earlier.value != value {
			return fmt.Errorf("%s is %.40q here, and %.40q on line %d; keep one", key, value, earlier.value, earlier.line)
		}
		l.sizes[key] = swfHeader{line, value}
	}
	return nil
}

func (l *swfLog) addJob(line int, text string, lineOfJob map[int64]int) error {
	job, err := parseJob(text)
	if err != nil {
		return err
	}
	if first := lineOfJob[job.number]; first > 0 {
		return fmt.Errorf("the job number %d is already on line %d; keep one line for each job, with a number of its own", job.number, first)
	}
	job.line = line
	lineOfJob[job.number] = line
	l.jobs = append(l.jobs, job)
	return nil
}

// parseJob reads the fields that the import uses. It drops their fractions.
func parseJob(text string) (swfJob, error) {
	fields := make([]string, 0, swfFields)
	count := 0
	for field := range strings.FieldsSeq(text) {
		count++
		if count <= swfFields {
			fields = append(fields, field)
		}
	}
	if count != swfFields {
		return swfJob{}, fmt.Errorf(`want %d fields split by spaces or tabs, or a comment that starts with ";", and found %d in %.40q`, swfFields, count, text)
	}
	var firstErr error
	field := func(position int, name string) int64 { // the format counts its fields from 1
		value, err := strconv.ParseFloat(fields[position-1], 64)
		if err != nil || math.IsNaN(value) || math.Abs(value) > input.MaxSeconds {
			firstErr = cmp.Or(firstErr, fmt.Errorf("the %s (field %d) is %.40q; want a number up to %d without separators, or -1 if it is unknown",
				name, position, fields[position-1], int64(input.MaxSeconds)))
			return 0
		}
		return int64(value)
	}
	job := swfJob{
		number:   field(1, "job number"),
		submit:   field(2, "submit time"),
		run:      field(4, "run time"),
		size:     field(8, "number of requested processors"),
		estimate: field(9, "requested time"),
		user:     field(12, "user"),
		group:    field(13, "group"),
	}
	if job.size <= 0 {
		job.size = field(5, "number of allocated processors")
	}
	return job, firstErr
}

// processors returns the size of the machine. A size of 0 or less in the header means unknown.
func (l *swfLog) processors() (count int64, notes []string, _ error) {
	for _, key := range []string{maxProcs, maxNodes} {
		header, found := l.sizes[key]
		if !found {
			continue
		}
		count, err := strconv.ParseInt(header.value, 10, 32)
		if err != nil {
			return 0, nil, input.AtLine(header.line, fmt.Errorf("%s is %.40q; want a whole number up to %d, without separators", key, header.value, math.MaxInt32))
		}
		if count <= 0 {
			continue
		}
		if key == maxNodes {
			notes = []string{fmt.Sprintf("the header gives no %s, so %s, %d, is taken as the number of processors", maxProcs, maxNodes, count)}
		}
		return count, notes, nil
	}
	return 0, nil, input.AtLine(1, fmt.Errorf(`the header gives neither %s nor %s; add a line with the number of processors, such as "; %[1]s: 128"`, maxProcs, maxNodes))
}

// usableJobs returns the jobs that can be replayed, and notes on the rest. A job needs an
// estimate, unless that rule would leave no job.
func usableJobs(all []swfJob, processors int64) (jobs []swfJob, notes []string, _ error) {
	jobs = slices.Clone(all)
	var reasons []string
	leaveOut := func(reason string, unusable func(swfJob) bool) {
		before := len(jobs)
		jobs = slices.DeleteFunc(jobs, unusable)
		if len(jobs) < before {
			reasons = append(reasons, fmt.Sprint(before-len(jobs), " ", reason))
		}
	}
	leaveOut("without a size", func(j swfJob) bool { return j.size <= 0 })
	leaveOut(fmt.Sprintf("larger than the machine's %d processors", processors), func(j swfJob) bool { return j.size > processors })
	leaveOut("without a run time", func(j swfJob) bool { return j.run <= 0 })
	if len(jobs) == 0 {
		return nil, nil, input.AtLine(all[0].line, fmt.Errorf("no job can be replayed: %s", strings.Join(reasons, ", ")))
	}
	if slices.ContainsFunc(jobs, swfJob.hasEstimate) {
		leaveOut("without an estimate", func(j swfJob) bool { return !j.hasEstimate() })
	} else {
		notes = append(notes, "no usable job has an estimate, so the jobs are kept without one")
	}
	if len(reasons) > 0 {
		notes = append(notes, fmt.Sprintf("left out %d of %d jobs: %s", len(all)-len(jobs), len(all), strings.Join(reasons, ", ")))
	}
	cut := 0
	for i, job := range jobs {
		if job.hasEstimate() && job.run > job.estimate {
			jobs[i].run = job.estimate
			cut++
		}
	}
	if cut > 0 {
		notes = append(notes, fmt.Sprintf("cut the run time to the estimate for %d of %d requests", cut, len(jobs)))
	}
	return jobs, notes, nil
}

func (j swfJob) hasEstimate() bool { return j.estimate > 0 }

func (j swfJob) request() swfRequest {
	r := swfRequest{
		ID:       strconv.FormatInt(j.number, 10),
		Labels:   map[string]string{},
		Demand:   map[string]int64{swfResource: j.size},
		At:       j.submit,
		Duration: j.run,
	}
	if j.hasEstimate() {
		r.Estimate = berth.Duration(time.Duration(j.estimate) * time.Second)
	}
	if j.user >= 0 {
		r.Labels["user"] = strconv.FormatInt(j.user, 10)
	}
	if j.group >= 0 {
		r.Labels["group"] = strconv.FormatInt(j.group, 10)
	}
	return r
}
