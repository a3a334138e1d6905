package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Decode reads one JSON value strictly. A key that is unknown, repeated or in the wrong letter
// case is an error. Errors name the key and say what was expected.
func Decode[T any](data []byte) (T, error) {
	var value T
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if string(bytes.TrimSpace(data)) == "null" {
		return value, errors.New("found null; want an object")
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return value, errors.New("it is empty; want a JSON object")
	}
	if deeperThan(data, maxDepth) {
		return value, errTooDeep
	}
	return unmarshal[T](data, json.RejectUnknownMembers(true))
}

// DecodeKnown reads a value of a [Stream], and ignores the keys that T lacks. A newer version
// of the program that wrote it may have added them.
func DecodeKnown[T any](value jsontext.Value) (T, error) { return unmarshal[T](value) }

func unmarshal[T any](data []byte, options ...json.Options) (value T, _ error) {
	err := json.Unmarshal(data, &value, options...)
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		return value, &keyError{semantic.ByteOffset, describeSemanticError(semantic)}
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return value, describeSyntaxError(syntax, bytes.IndexByte(data, 0) >= 0)
	}
	return value, err
}

// maxDepth limits the nesting of JSON. It is high enough for a request whose spec is as deep
// as the engine allows.
const maxDepth = 100

var errTooDeep = fmt.Errorf("lists and objects are nested too deep; the limit is %d levels", maxDepth)

// deeperThan reports whether JSON is nested more than depth levels deep. It returns false on
// reaching a syntax error, which the real decoding then reports.
func deeperThan(data []byte, depth int) bool {
	if bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) <= depth {
		return false
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data))
	for decoder.StackDepth() <= depth {
		if _, err := decoder.ReadToken(); err != nil {
			return false
		}
	}
	return true
}

// A keyError is an error about one key or its value. The offset is in bytes from the start of
// the record, and is used to work out the line number.
type keyError struct {
	offset  int64
	message string
}

func (e *keyError) Error() string { return e.message }

func linesBefore(record []byte, err error) int {
	if at, ok := errors.AsType[*keyError](err); ok {
		return bytes.Count(record[:min(at.offset, int64(len(record)))], []byte("\n"))
	}
	return 0
}

func describeSyntaxError(e *jsontext.SyntacticError, hasNUL bool) error {
	switch {
	case hasNUL:
		return errors.New("found NUL bytes, as in UTF-16 without a byte-order mark; save the text as UTF-8")
	case errors.Is(e.Err, io.ErrUnexpectedEOF):
		return errors.New("the JSON ends too early; close its quotes, braces and brackets")
	case errors.Is(e.Err, jsontext.ErrDuplicateName):
		return fmt.Errorf("the key %.100q is given twice; keep one", e.JSONPointer.LastToken())
	case strings.Contains(e.Err.Error(), "invalid UTF-8"):
		return errors.New("found bytes that are not UTF-8; save the text as UTF-8")
	case strings.Contains(e.Err.Error(), "'N' at start of value"), strings.Contains(e.Err.Error(), "'I' at start of value"):
		return errors.New("invalid JSON: it has no NaN, Infinity or None; write null for a missing value")
	case strings.Contains(e.Err.Error(), "max depth"):
		return errTooDeep
	}
	return fmt.Errorf("invalid JSON: %w; want objects with double quotes, and no comments or trailing commas", e.Err)
}

func describeSemanticError(e *json.SemanticError) string {
	key := strings.Join(slices.Collect(e.JSONPointer.Tokens()), ".")
	if errors.Is(e.Err, json.ErrUnknownName) {
		return fmt.Sprintf("unknown field %.100q; want one of %s", key, strings.Join(fieldNames(e.GoType), ", "))
	}
	if quoted := strconv.Quote(key); len(key) > 100 || quoted[1:len(quoted)-1] != key {
		key = fmt.Sprintf("%.100q", key)
	}
	if key != "" {
		key += ": "
	}
	switch {
	case errors.Is(e.Err, strconv.ErrRange):
		return key + "the number is too large"
	case e.Err != nil && e.JSONValue == nil || e.Err != nil && reflect.PointerTo(e.GoType).Implements(reflect.TypeFor[textUnmarshaler]()):
		if !strings.Contains(e.Err.Error(), "JSON value must be string") {
			return key + e.Err.Error()
		}
		return key + `want a string with a unit, such as "30s"`
	}
	return fmt.Sprintf("%sfound %s; want %s", key, describeKind(e.JSONKind), describeType(e.GoType))
}

type textUnmarshaler interface{ UnmarshalText([]byte) error }

func fieldNames(t reflect.Type) (names []string) {
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func describeKind(k jsontext.Kind) string {
	switch k {
	case '{':
		return "an object"
	case '[':
		return "a list"
	case '"', '0':
		return "a " + k.String()
	}
	return k.String()
}

func describeType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "a string, in quotes"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "an object"
	case reflect.Int:
		return "a whole number"
	default:
		return "a number"
	}
}
