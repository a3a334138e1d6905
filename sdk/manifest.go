package sdk

import "strconv"

// A manifestWriter spells a manifest as JSON. With encoding/json for that, every guest would be half as large again.
type manifestWriter []byte

func spellManifest(m *Manifest) []byte {
	w := manifestWriter(`{"abi":` + strconv.Itoa(m.ABI))
	w.key("name").text(m.Name)
	w.key("version").text(m.Version)
	w.key("description").text(m.Description)
	w.key("class").text(string(m.Class))
	w.key("normalize").text(string(m.Normalize))
	w.key("shortlist").plain(strconv.Itoa(m.Shortlist))
	w.key("pure_filter").plain(strconv.FormatBool(m.PureFilter))
	w.key("roles").plain(strconv.FormatBool(m.Roles))
	w.key("devices").plain(strconv.FormatBool(m.Devices))
	w.key("needs_spec").plain(strconv.FormatBool(m.NeedsSpec))
	w.key("normalize_by_bounds").plain(strconv.FormatBool(m.NormalizeByBounds))
	writeList(w.key("hooks"), m.Hooks)
	writeList(w.key("spec_keys"), m.SpecKeys)
	writeList(w.key("config_keys"), m.ConfigKeys)
	if m.Range != nil {
		w.key("range").plain("[" + spellNumber(m.Range[0]) + "," + spellNumber(m.Range[1]) + "]")
	}
	if m.Weight != nil {
		w.key("weight").plain(spellNumber(*m.Weight))
	}
	return append(w, '}')
}

// spellNumber quotes what JSON has no number for, so that the host's message names the key.
func spellNumber(x float64) string {
	spelled := strconv.FormatFloat(x, 'g', -1, 64)
	if x*0 != 0 {
		return `"` + spelled + `"`
	}
	return spelled
}

func (w *manifestWriter) plain(text string) { *w = append(*w, text...) }

//go:noinline
func (w *manifestWriter) key(name string) *manifestWriter {
	w.plain(`,"` + name + `":`)
	return w
}

func (w *manifestWriter) text(text string) {
	const digits = "0123456789abcdef"
	*w = append(*w, '"')
	for _, b := range []byte(text) {
		if b < ' ' || b == '"' || b == '\\' {
			*w = append(*w, '\\', 'u', '0', '0', digits[b>>4], digits[b&15])
		} else {
			*w = append(*w, b)
		}
	}
	*w = append(*w, '"')
}

func writeList[T ~string](w *manifestWriter, texts []T) {
	if texts == nil {
		w.plain("null")
		return
	}
	w.plain("[")
	for i, text := range texts {
		if i > 0 {
			w.plain(",")
		}
		w.text(string(text))
	}
	w.plain("]")
}
