package affinity

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/berth-scheduler/berth/sdk/parsed"
)

const (
	maxExpressions = 128 // each is a pass over the batch
	maxWeight      = 1e9
)

type operator string

const (
	opIn           operator = "In"
	opNotIn        operator = "NotIn"
	opExists       operator = "Exists"
	opDoesNotExist operator = "DoesNotExist"
	opGt           operator = "Gt"
	opLt           operator = "Lt"
)

type spec struct {
	Required  []term
	Preferred []preference
	prefers   bool
}

type preference struct {
	Weight *float64
	Term   term
}

func (p preference) counts() bool { return *p.Weight > 0 && len(p.Term) > 0 }

type term []expression

type expression struct {
	Key      string
	Operator operator
	Values   []string
	bound    int64
	reason   string
}

func readSpec(v parsed.Value) (s spec, err error) {
	err = v.Read(parsed.Key("required", &s.Required, parsed.List(readTerm)), parsed.Key("preferred", &s.Preferred, parsed.List(readPreference)))
	return s, err
}

func readPreference(v parsed.Value) (p preference, err error) {
	err = v.Read(parsed.Key("weight", &p.Weight, parsed.Optional(parsed.Value.Float)), parsed.Key("term", &p.Term, readTerm))
	return p, err
}

func readTerm(v parsed.Value) (term, error) { return parsed.List(readExpression)(v) }

func readExpression(v parsed.Value) (e expression, err error) {
	err = v.Read(
		parsed.Key("key", &e.Key, parsed.Value.Text),
		parsed.Key("operator", (*string)(&e.Operator), parsed.Value.Text),
		parsed.Key("values", &e.Values, parsed.List(parsed.Value.Text)),
	)
	return e, err
}

func (s *spec) Validate() error {
	expressions := 0
	prepare := func(where string, t term) error {
		if expressions += len(t); expressions > maxExpressions {
			return fmt.Errorf("there are over %d expressions, which is the limit", maxExpressions)
		}
		for i := range t {
			if err := t[i].prepare(); err != nil {
				return fmt.Errorf("%s[%d]: %w", where, i, err)
			}
		}
		return nil
	}
	for i, t := range s.Required {
		if err := prepare(fmt.Sprintf("required[%d]", i), t); err != nil {
			return err
		}
	}
	for i, p := range s.Preferred {
		if p.Weight == nil || *p.Weight < 0 || *p.Weight > maxWeight {
			return fmt.Errorf("preferred[%d]: weight is missing or out of range; want a number from 0 to %g", i, maxWeight)
		}
		if err := prepare(fmt.Sprintf("preferred[%d].term", i), p.Term); err != nil {
			return err
		}
		s.prefers = s.prefers || p.counts()
	}
	return nil
}

func (e *expression) prepare() (err error) {
	if e.Key == "" {
		return errors.New("key is missing")
	}
	wanted, values := "", fmt.Sprintf("%.80s", strings.Join(e.Values, " or "))
	switch e.Operator {
	case opIn, opNotIn:
		if len(e.Values) == 0 {
			wanted = "at least one value"
		}
	case opExists, opDoesNotExist:
		if len(e.Values) > 0 {
			wanted = "no values"
		}
	case opGt, opLt:
		if e.bound, err = strconv.ParseInt(values, 10, 64); err != nil {
			wanted = `one whole number in values, such as ["8"]`
		}
	default:
		return fmt.Errorf("operator is %.40q; want In, NotIn, Exists, DoesNotExist, Gt or Lt", e.Operator)
	}
	if wanted != "" {
		return fmt.Errorf("operator %s takes %s", e.Operator, wanted)
	}
	e.reason = e.Key + map[operator]string{
		opIn: " is not ", opNotIn: " is ", opExists: " is missing", opDoesNotExist: " is set", opGt: " is not above ", opLt: " is not below ",
	}[e.Operator] + values
	return nil
}
