package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

type jsonParser struct {
	builder
	data         []byte
	decoder      *json.Decoder
	line, offset int
}

func parseJSON(from document) (File, error) {
	data := from.data
	p := jsonParser{builder: builder{file: from.name, lines: from.lines, room: len(data)}, data: data, decoder: json.NewDecoder(bytes.NewReader(data)), line: 1}
	p.decoder.UseNumber()
	for len(bytes.TrimSpace(data[p.offset:])) > 0 {
		v, err := p.value(0)
		if err != nil {
			return File{}, err
		}
		p.add(v)
	}
	return p.File, nil
}

func (p *jsonParser) token() (json.Token, error) {
	token, err := p.decoder.Token()
	offset := int(p.decoder.InputOffset())
	p.line += bytes.Count(p.data[p.offset:offset], []byte("\n"))
	p.offset = offset
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, &Error{p.file, p.lines + p.line, err.Error()}
	}
	return token, nil
}

func (p *jsonParser) value(depth int) (*Value, error) {
	token, err := p.token()
	if err != nil {
		return nil, err
	}
	v, err := p.newValue(p.line, depth)
	if err != nil {
		return nil, err
	}
	switch token := token.(type) {
	case json.Delim:
		v.Kind = Sequence
		if token == '{' {
			v.Kind = Mapping
		}
		return v, p.fill(v, depth)
	case string:
		v.Text = token
	case nil:
		v.literal = "null"
	default:
		v.Text = fmt.Sprint(token)
		v.literal = strings.TrimSuffix(v.Text, ".0") // kubectl takes 30.0 for a whole number
	}
	return v, nil
}

func (p *jsonParser) fill(v *Value, depth int) error {
	for p.decoder.More() {
		var key string
		if v.Kind == Mapping {
			token, err := p.token()
			if err != nil {
				return err
			}
			key, _ = token.(string)
		}
		child, err := p.value(depth + 1)
		if err != nil {
			return err
		}
		child.Key = key
		v.Children = append(v.Children, child)
	}
	if _, err := p.token(); err != nil || v.Kind == Sequence {
		return err
	}
	return p.dedupe(v)
}
