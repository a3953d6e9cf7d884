package yamldoc

import (
	"errors"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	// mostItems is how many of a list's items are handed on at a time.
	mostItems = 256
	// mostBroken is after how many broken documents the rest are not read.
	mostBroken = 100
	// manyDocuments take long enough to read that an input which was cut off is refused first.
	manyDocuments = 10_000
)

// Map is Read for large inputs. It calls f with each document, concurrently, and returns the results
// in the input's order. A long Kubernetes list reaches f as several short ones. One broken document
// costs none of the others, so Map may return results beside its errors.
func Map[T any](name string, r io.Reader, f func(File) (T, error)) ([]T, error) {
	documents, err := split(name, r)
	if len(documents) > manyDocuments {
		_, err = documents[len(documents)-1].parse()
	}
	if err != nil {
		return nil, err
	}
	var broken atomic.Int32
	results, err := inParallel(documents, func(d *document) ([]T, error) {
		if broken.Load() >= mostBroken {
			return nil, nil
		}
		file, err := d.parse()
		if d.data = nil; err != nil {
			broken.Add(1)
			return nil, err
		}
		return inParallel(file.parts(), func(part *File) (T, error) {
			defer func() { *part = File{} }() // its tree can go
			return f(*part)
		})
	})
	return slices.Concat(results...), err
}

func inParallel[In, Out any](inputs []In, f func(*In) (Out, error)) ([]Out, error) {
	results, errs := make([]Out, len(inputs)), make([]error, len(inputs))
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(len(inputs), runtime.GOMAXPROCS(0)) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(inputs)); i = next.Add(1) - 1 {
				results[i], errs[i] = f(&inputs[i])
			}
		})
	}
	workers.Wait()
	return results, errors.Join(errs...)
}

// parts cuts a long list or a long stream of JSON values up. The first part has the warnings.
func (f File) parts() (parts []File) {
	documents, size := f.Documents, mostItems
	if len(documents) == 1 && strings.HasSuffix(documents[0].Get("kind").String(), "List") && len(documents[0].Get("items").Each()) > mostItems {
		list := documents[0]
		documents, size = nil, 1
		for items := range slices.Chunk(list.Get("items").Children, mostItems) {
			short := *list
			short.Children = append([]*Value{{Key: "items", Kind: Sequence, Children: slices.Clone(items)}}, list.Children...)
			short.Children = slices.DeleteFunc(short.Children, func(v *Value) bool { return v == list.Get("items") })
			documents = append(documents, &short)
		}
	}
	for some := range slices.Chunk(documents, size) {
		parts, f.Warnings = append(parts, File{slices.Clone(some), f.Warnings, f.Source}), nil
	}
	return parts
}
