package yamldoc

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"
)

// pieceSize is how much text is parsed at a time. Its tree is 30 times as large.
const pieceSize = 64 << 10

// maxSalvaged is the largest input whose other documents are still read when one
// is broken. A larger one is refused whole, so that the refusal is quick.
const maxSalvaged = 4 << 20

// Map is Read for large inputs. It calls f, concurrently, with a few documents
// at a time, and returns the results in the input's order. A long Kubernetes
// list reaches f as several short ones of the same kind.
//
// For an input of up to maxSalvaged it returns all errors, beside f's results for
// every document that could be parsed.
func Map[T any](name string, r io.Reader, f func(File) (T, error)) ([]T, error) {
	data, err := readText(name, r)
	if err != nil {
		return nil, err
	}
	pieces, err := split(name, data)
	if err != nil {
		return nil, err
	}
	var results []T
	var inList bool
	if len(data) > maxSalvaged {
		// A file that was cut off is broken at its end.
		_, inList, err = mapPieces(pieces[max(0, len(pieces)-2):], f)
	}
	if err == nil {
		results, inList, err = mapPieces(pieces, f)
	}
	switch {
	case err != nil && len(data) <= maxSalvaged:
		return salvage(name, data, f)
	case inList && len(data) <= maxDocument:
		// One item may use another's anchor.
		results, _, err = mapPieces([]piece{whole(name, data)}, f)
	}
	return results, err
}

// mapPieces returns the first error, and whether it is one of syntax in a list's item.
func mapPieces[T any](pieces []piece, f func(File) (T, error)) (_ []T, inList bool, _ error) {
	results, errs, parsed := make([]T, len(pieces)), make([]error, len(pieces)), make([]bool, len(pieces))
	group, ctx := errgroup.WithContext(context.Background())
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := 0; i < len(pieces) && ctx.Err() == nil; i++ {
		group.Go(func() error {
			var file File
			if file, errs[i] = pieces[i].parse(); errs[i] == nil {
				parsed[i] = true
				results[i], errs[i] = f(file)
			}
			return errs[i]
		})
	}
	_ = group.Wait() // its error is the first in time
	for i, err := range errs {
		if err != nil {
			return nil, !parsed[i] && pieces[i].list != "", err
		}
	}
	return results, false, nil
}

// salvage parses each document by itself.
func salvage[T any](name string, data []byte, f func(File) (T, error)) (results []T, _ error) {
	s := splitter{name: name, data: data}
	for _, end := range yamlDocuments(data) {
		s.cut(end, "")
	}
	var errs []error
	for _, p := range s.pieces {
		file, err := p.parse()
		if err == nil {
			var result T
			result, err = f(file)
			results = append(results, result)
		}
		errs = append(errs, err)
	}
	return results, errors.Join(errs...)
}

// splitter cuts an input into pieces, from its start to its end.
type splitter struct {
	name   string
	data   []byte
	json   bool
	pieces []piece
	// offset is where the next piece begins, after that many lines.
	offset, lines int
}

func split(name string, data []byte) ([]piece, error) {
	s := splitter{name: name, data: data, json: looksLikeJSON(data)}
	if len(data) <= pieceSize {
		return []piece{whole(name, data)}, nil
	}
	if s.json {
		d := json.NewDecoder(bytes.NewReader(data))
		if err := s.splitJSON(d); err != nil && len(data) > maxDocument {
			return nil, &Error{name, 1 + bytes.Count(data[:d.InputOffset()], newline), "in the value that starts here: " + err.Error()}
		} else if err != nil {
			s = splitter{name: name, data: data}
		}
	}
	if !s.json {
		s.splitYAML()
	}
	s.cut(len(data), "")
	for _, p := range s.pieces {
		if err := p.checkSize(); err != nil {
			return nil, err
		}
	}
	return s.pieces, nil
}

// cut ends a piece at end. list is the kind of the list whose items it holds.
func (s *splitter) cut(end int, list string) {
	if size := end - s.offset; size > 0 {
		growth := int(int64(maxAliasGrowth) * int64(size) / int64(len(s.data)))
		s.pieces = append(s.pieces, piece{name: s.name, data: s.data[s.offset:end], lines: s.lines, growth: growth, list: list, json: s.json || looksLikeJSON(s.data[s.offset:end])})
	}
	s.skip(end)
}

func (s *splitter) skip(to int) {
	s.lines += bytes.Count(s.data[s.offset:to], newline)
	s.offset = to
}

// document takes the one from start to end. If it is a long list, bounds has
// where each of its items begins, and where the last one ends.
func (s *splitter) document(start, end int, kind string, bounds []int) {
	if end-start <= pieceSize || !strings.HasSuffix(kind, "List") || len(bounds) < 2 {
		s.take(start, end, "")
		return
	}
	s.cut(start, "")
	s.skip(bounds[0])
	for i, bound := range bounds[1:] {
		s.take(bounds[i], bound, kind)
	}
	s.cut(bounds[len(bounds)-1], kind)
	s.skip(end)
}

// take adds a document or an item to the piece that is being gathered. A large one
// gets a piece of its own, so that the limit applies to it alone.
func (s *splitter) take(start, end int, list string) {
	if end-start >= pieceSize {
		s.cut(start, list)
	}
	if end-s.offset >= pieceSize {
		s.cut(end, list)
	}
}

func (s *splitter) splitYAML() {
	for start, end := range yamlDocuments(s.data) {
		kind, bounds := s.yamlItems(start, end)
		s.document(start, end, kind, bounds)
	}
}

// yamlDocuments yields where each document starts and ends. It relies on "---" at
// the start of a line, which can mean nothing else.
func yamlDocuments(data []byte) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		start, offset, directive := 0, 0, false
		for line := range bytes.Lines(data) {
			if startsWith(line, "---") && !directive {
				if !yield(start, offset) {
					return
				}
				start = offset
			}
			offset, directive = offset+len(line), line[0] == '%'
		}
		yield(start, offset)
	}
}

// yamlItems finds a block list under the top-level key "items".
func (s *splitter) yamlItems(start, end int) (kind string, bounds []int) {
	if end-start <= pieceSize {
		return "", nil
	}
	offset, inside, dash := start, false, ""
	for line := range bytes.Lines(s.data[start:end]) {
		text := bytes.TrimLeft(line, " ")
		switch {
		case !inside:
			inside = string(bytes.TrimRight(line, " \r\n")) == "items:"
		case len(bytes.TrimSpace(text)) == 0 || text[0] == '#':
		case dash == "" && startsWith(text, "-"):
			dash, bounds = string(line[:len(line)-len(text)+1]), []int{offset}
		case dash != "" && startsWith(line, dash):
			bounds = append(bounds, offset)
		case dash == "" || line[0] != ' ':
			return s.yamlKind(start, end, append(bounds, offset))
		}
		offset += len(line)
	}
	return s.yamlKind(start, end, append(bounds, offset))
}

// yamlKind reads what is left of a document without its items.
func (s *splitter) yamlKind(start, end int, bounds []int) (string, []int) {
	if len(bounds) < 2 {
		return "", nil
	}
	rest := append(bytes.Clone(s.data[start:bounds[0]]), s.data[bounds[len(bounds)-1]:end]...)
	file, err := piece{name: s.name, data: rest}.parse()
	if err != nil || len(file.Documents) != 1 || len(file.Warnings) > 0 {
		return "", nil // parsing it whole will say what is wrong
	}
	return file.Documents[0].Get("kind").String(), bounds
}

// startsWith reports whether line begins with that word.
func startsWith(line []byte, word string) bool {
	return len(line) >= len(word) && string(line[:len(word)]) == word && (len(line) == len(word) || line[len(word)] <= ' ')
}

func (s *splitter) splitJSON(d *json.Decoder) error {
	for start := 0; d.More(); start = int(d.InputOffset()) {
		var kind string
		var bounds []int
		var err error
		if bytes.HasPrefix(bytes.TrimSpace(s.data[start:]), []byte("{")) {
			kind, bounds, err = jsonObject(d)
		} else {
			kind = "List"
			bounds, err = jsonItems(d)
		}
		if err != nil {
			return err
		}
		s.document(start, int(d.InputOffset()), kind, bounds)
	}
	return nil
}

func jsonObject(d *json.Decoder) (kind string, bounds []int, err error) {
	_, err = d.Token()
	for err == nil && d.More() {
		var key json.Token
		switch key, err = d.Token(); {
		case err != nil:
		case key == "items":
			bounds, err = jsonItems(d)
		case key == "kind":
			err = d.Decode(&kind)
		default:
			err = d.Decode(new(unread))
		}
	}
	if err == nil {
		_, err = d.Token()
	}
	return kind, bounds, err
}

func jsonItems(d *json.Decoder) ([]int, error) {
	if token, err := d.Token(); err != nil || token != json.Delim('[') {
		return nil, errors.New("not a list")
	}
	bounds := []int{int(d.InputOffset())}
	for d.More() {
		if err := d.Decode(new(unread)); err != nil {
			return nil, err
		}
		bounds = append(bounds, int(d.InputOffset()))
	}
	_, err := d.Token()
	return bounds, err
}

// unread is a JSON value that is only stepped over.
type unread struct{}

func (*unread) UnmarshalJSON([]byte) error { return nil }
