package yamldoc

import (
	"bytes"
	"iter"
	"math"
	"regexp"
)

// blockText is the line before a text of several lines.
var blockText = regexp.MustCompile(`[:-] +[|>][\d+-]*\s*$`)

// StructureLines numbers the lines of data from 1, and leaves out those inside a text of
// several lines, which may hold anything: a script, or another program's template. It goes
// by indentation alone, so data need not be valid YAML.
func StructureLines(data []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		number, textIndent := 0, math.MaxInt
		for line := range bytes.Lines(data) {
			number++
			indent := len(line) - len(bytes.TrimLeft(line, " "))
			if indent >= textIndent || len(bytes.TrimSpace(line)) == 0 {
				continue
			}
			if textIndent = math.MaxInt; bytes.ContainsAny(line, "|>") && blockText.Match(line) {
				textIndent = indent + 1
			}
			if !yield(number, line) {
				return
			}
		}
	}
}
