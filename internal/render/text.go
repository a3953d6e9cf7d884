// Package render draws plans, live stops and reports. Its text fits 80 columns and
// uses no colour. It also writes JSON, HTML and SARIF.
//
// It touches only the writer that it is given, and asks for the working directory.
package render

import (
	"encoding/json"
	"io"
	"strconv"
	"strings"
	"unicode"
)

const width = 80

// JSON writes v, indented.
func JSON[T any](w io.Writer, v T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}

// Plain escapes whatever a terminal would obey instead of printing it.
func Plain(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// page collects lines that are safe to print. All but those to be pasted fit the width.
type page []string

func (out *page) blank() { *out = append(*out, "") }

// say adds text, wrapped. Lines after the first are indented further.
func (out *page) say(indent int, text string) { out.wrap(indent, indent+2, text) }

// wrap indents the lines after the first by hang.
func (out *page) wrap(indent, hang int, text string) {
	if text = Plain(text); indent+len(text) <= width {
		*out = append(*out, strings.TrimRight(strings.Repeat(" ", indent)+text, " "))
		return
	}
	rest := []rune(text)
	for margin := indent; ; margin = hang {
		room, prefix := width-margin, strings.Repeat(" ", margin)
		if len(rest) <= room {
			*out = append(*out, strings.TrimRight(prefix+string(rest), " "))
			return
		}
		cut, next := room, room
		for i := room; i > 0; i-- {
			if rest[i] == ' ' {
				cut, next = i, i+1
				break
			}
		}
		*out, rest = append(*out, prefix+string(rest[:cut])), rest[next:]
	}
}

func (out *page) writeTo(w io.Writer) error {
	if len(*out) == 0 {
		return nil
	}
	_, err := io.WriteString(w, strings.Join(*out, "\n")+"\n")
	return err
}

// clip shortens a name to n columns. It keeps both ends, where names differ.
func clip(name string, n int) string {
	runes := []rune(Plain(name))
	if len(runes) <= n {
		return string(runes)
	}
	return string(runes[:n/2]) + "~" + string(runes[len(runes)-(n-n/2-1):])
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
