package yamldoc

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func asJSON(t *testing.T, text string) string {
	file, err := Read("f", strings.NewReader(text))
	require.NoError(t, err)
	var out []byte
	for _, doc := range file.Documents {
		out = doc.appendJSON(out)
	}
	return string(out)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "a: 1\nb: [x, true]\n---\nc: 2026-01-02\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"clean":                  clean,
		"CRLF":                   strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":                 utf16,
		"joined with BOMs":       "\uFEFFa: 1\nb: [x, true]\n---\n\uFEFFc: 2026-01-02",
		"empty documents":        "---\n# nothing\n---\n" + clean + "---\n",
		"CR":                     strings.ReplaceAll(clean, "\n", "\r"),
		"comment on a separator": strings.Replace(clean, "---", "--- # next", 1),
		"a whole float":          `{"a": 1.0, "b": ["x", true]} {"c": "2026-01-02"}`,
		"YAML 1.1":               strings.Replace(clean, "true", "yes", 1),
		"merge":                  "a: 1\n<<: {a: 2, b: [x, true]}\n---\nc: 2026-01-02",
		"a key given twice":      "a: 0\n" + clean,
		"flow style":             "{a: 1, b: [x, true]}\n---\nc: 2026-01-02",
		"JSON stream":            "{\n\t\"a\": 1, \"b\": [\"\\u0078\", true]}\n{\"c\": \"2026-01-02\"}",
	} {
		assert.Equal(t, `{"a":1,"b":["x",true]}{"c":"2026-01-02"}`, asJSON(t, text), name) //nolint:testifylint // two documents are not one JSON value
	}
}

func TestRefusals(t *testing.T) {
	bomb := "a: &a [x, x, x, x, x, x, x, x, x, x]\n"
	for c := 'b'; c < 'm'; c++ {
		bomb += string(c) + ": &" + string(c) + " [" + strings.Repeat("*"+string(c-1)+", ", 10) + "]\n"
	}
	for text, want := range map[string]string{
		bomb:                                    "aliases expand to too many values",
		"a: &a [*a]":                            "f:1: nested deeper than the limit of 200",
		strings.Repeat("[", 100_000):            "f:1: nested deeper than the limit of 200",
		"{\n\"a\": 1,\n\"b\": [\n\"c\"":         "f:4: unexpected",
		"// note\n{\"a\": 1,\n\"b\": 2}":        "f:1: a comment begins with",
		"{{- if .Values.on }}\na: 1":            "f:1: an unrendered template",
		"a: 1\n# caf\xe9\n":                     "f:2: byte 0xe9 is not UTF-8",
		"```yaml\na: 1\n```\n":                  "f:1: a Markdown fence",
		"a: 1\n---\nb: 2\n```\n":                "f:4: a Markdown fence",
		"a:\n\u00A0\u00A0b: 1\n":                "f:2: it has a no-break space",
		"a: 1\nb:\u00A02\nc: 3\n":               "f:2: it has a no-break space",
		"%YAML 1.1\n---\na: 1\n":                "f:1: kubectl reads no YAML directive",
		"a: 1\n--- b: 2\n":                      `f:2: only a comment may follow "---"`,
		"---\n---\r\n\n---\na: 1\r\n---\nb: *c": "f:7: unknown anchor",
		"a: 1\n\x1a":                            "f:2: control character",
		"a: 1\nb: *c":                           "f:2: unknown anchor",
		"a: 1\n\x00":                            "f:2: control character",
		"a: 1\nb: {{ .Values.replicas }}":       "f:2: a key is not text, as in an unrendered template",
		"a: 1\n{{- if .Values.b }}\nb: 2":       "f:2: an unrendered template",
		"a:\n  b: 1\n\tc: 2":                    "f:3: indented with a tab",
		"a:\n\tb: 1":                            "f:2: indented with a tab",
	} {
		_, err := Read("f", strings.NewReader(text))
		assert.ErrorContains(t, err, want)
	}
}

func TestTooLargeAnInputIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sparse")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	require.NoError(t, os.Truncate(path, maxBytes+1))
	_, err := ReadFile(path)
	require.EqualError(t, err, path+": larger than the limit of 512 MiB")

	_, err = Read("f", strings.NewReader(strings.Repeat("#", maxDocument+1)))
	require.EqualError(t, err, "f:1: a document is larger than the limit of 32 MiB")
}

func FuzzRead(f *testing.F) {
	f.Add("a: &a {b: [1, 2.5, ~]}\nc: {<<: *a}")
	f.Add(`{"a": [1, {"b": null}]} []`)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := Read("f", strings.NewReader(text))
		if err != nil {
			require.True(t, strings.HasPrefix(err.Error(), "f:"), err)
		}
		for _, doc := range file.Documents {
			if _, _, err := Decode[map[string][]int](doc); err != nil {
				require.True(t, strings.HasPrefix(err.Error(), "f:"), err)
			}
		}
	})
}
