package yamldoc

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// readText returns UTF-8. Only a byte order mark selects another encoding.
func readText(name string, r io.Reader) ([]byte, error) {
	data, err := readAll(name, r)
	if err != nil {
		return nil, err
	}
	if !utf8.Valid(data) {
		_, n, _ := transform.Bytes(encoding.UTF8Validator, data)
		return nil, &Error{name, lineAt(data, n), fmt.Sprintf("byte %#x is not UTF-8: save the file as UTF-8", data[n])}
	}

	if i := slices.IndexFunc(data, func(b byte) bool { return b < ' ' && !unicode.IsSpace(rune(b)) }); i >= 0 {
		return nil, &Error{name, lineAt(data, i), fmt.Sprintf("control character %q: is this a text file?", data[i])}
	}
	return data, nil
}

var newline = []byte("\n")

func lineAt(data []byte, offset int) int { return 1 + bytes.Count(data[:offset], newline) }

// readAll holds a file of known size in memory only once.
func readAll(name string, r io.Reader) (data []byte, err error) {
	var size int64
	if f, ok := r.(*os.File); ok {
		if info, err := f.Stat(); err == nil {
			size = info.Size()
		}
	}
	text := io.LimitReader(transform.NewReader(r, utf.BOMOverride(transform.Nop)), maxBytes+1)
	if size == 0 {
		data, err = io.ReadAll(text)
	} else if size <= maxBytes {
		buffer := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
		_, err = buffer.ReadFrom(text)
		data = buffer.Bytes()
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	if max(size, int64(len(data))) > maxBytes {
		return nil, &Error{File: name, Cause: fmt.Sprintf("larger than the limit of %d MiB", maxBytes>>20)}
	}
	return data, nil
}
