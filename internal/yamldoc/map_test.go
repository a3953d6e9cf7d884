package yamldoc

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// objects lists each object of a file, in or out of a list, with its lines.
func objects(file File) (found []string, err error) {
	for _, doc := range file.Documents {
		items := []*Value{doc}
		if doc.Kind == Sequence {
			items = doc.Children
		} else if list := doc.Get("items"); list != nil {
			items = list.Children
		}
		for _, v := range items {
			found = append(found, fmt.Sprint(v.Line, v.Get("n").Line, string(v.appendJSON(nil))))
		}
	}
	return found, nil
}

func repeat(format, separator string) string {
	items := make([]string, 600)
	for i := range items {
		items[i] = strings.ReplaceAll(fmt.Sprintf(format, i), "PAD", strings.Repeat("x", 400))
	}
	return strings.Join(items, separator)
}

func TestMapSeesWhatReadSees(t *testing.T) {
	yamlList := "apiVersion: v1\nitems:\n" + repeat("- a: |\n    - PAD\n\n# note\n  n: %d\n", "") + "kind: List\n"
	jsonItems := repeat("\n  {\"a\": \"],PAD\",\n   \"n\": %d}", "\n,")
	for name, tt := range map[string]struct {
		text  string
		whole bool
	}{
		"documents": {text: repeat("a: PAD\nn: %d\n", "--- # next\n")},

		"list":           {text: "n: 0\n---\n" + yamlList + "---\nn: 1\n"},
		"CRLF list":      {text: strings.ReplaceAll(yamlList, "\n", "\r\n")},
		"indented list":  {text: "kind: PodList\nitems:\n" + repeat("  -\n    a: [PAD]\n    n: %d\n", "")},
		"shared anchor":  {text: "kind: List\nitems:\n- &first {n: 0}\n" + repeat("- {a: PAD, n: %d, b: *first}\n", "")},
		"JSON list":      {text: `{"items": [` + jsonItems + `], "kind": "List"}`},
		"JSON array":     {text: "[" + jsonItems + "]", whole: true},
		"JSON stream":    {text: repeat("{\"a\": \"PAD\",\n\"n\": %d}", "\n")},
		"flow documents": {text: repeat("{a: PAD, n: %d}\n", "---\n")},
	} {
		file, err := Read("f", strings.NewReader(tt.text))
		require.NoError(t, err, name)
		want, _ := objects(file)
		got, err := Map("f", strings.NewReader(tt.text), objects)
		require.NoError(t, err, name)
		assert.Equal(t, want, slices.Concat(got...), name)
		assert.Equal(t, tt.whole, len(got) == 1, name)
	}
}

func TestMapReportsTheFirstErrorAtItsLine(t *testing.T) {
	documents, items := repeat("a: PAD\nn: %d\n---\n", ""), repeat("- {a: PAD, n: %d}\n", "")
	for text, want := range map[string]string{
		documents + "a:\n\tb: 1\n---\n" + documents + "*c": "f:1802: indented with a tab",
		"kind: List\nitems:\n" + items + "- a:\n\tb: 1\n":  "f:604: indented with a tab",
	} {
		_, err := Map("f", strings.NewReader(text), objects)
		assert.ErrorContains(t, err, want)
	}
}

func TestTheDocumentsBesideABrokenOneAreRead(t *testing.T) {
	got, err := Map("f", strings.NewReader("n: 1\n---\na:\n\tb: 1\n---\nn: 2\n---\n*c"), objects)
	assert.Equal(t, []string{`1 1{"n":1}`, `6 6{"n":2}`}, slices.Concat(got...))
	assert.ErrorContains(t, err, "f:4: indented with a tab")
	assert.ErrorContains(t, err, "f:8: unknown anchor")
}

func TestALargeInputThatIsCutOffIsRefusedFromItsEnd(t *testing.T) {
	const each = "n: 1\n---\n"
	var read atomic.Int64
	got, err := Map("f", strings.NewReader(strings.Repeat(each, 1_000_000)+`n: "cut`), func(file File) (int, error) {
		read.Add(int64(len(file.Documents)))
		return 0, nil
	})
	assert.Empty(t, got)
	assert.ErrorContains(t, err, "f:2000001: ")
	assert.Zero(t, read.Load())
}

func TestAnOversizedDocumentIsRefusedAtItsOwnLine(t *testing.T) {
	huge := strings.Repeat("x", maxDocument)
	for _, tt := range []struct{ before, after, want string }{
		{"a: 1\n---\nb: 2\n---\nc: ", "\n---\nd: 4", "f:5: a document is larger than the limit of 32 MiB"},
		{"a: 1\n---\nitems:\n- a: ", strings.Repeat(huge, maxList/maxDocument-1), "f:3: a document is larger than the limit of 256 MiB for a list"},
	} {
		_, err := Map("f", strings.NewReader(tt.before+huge+tt.after), objects)
		assert.ErrorContains(t, err, tt.want)
	}
}
