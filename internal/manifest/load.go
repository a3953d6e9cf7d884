package manifest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/winddown-dev/winddown/internal/yamldoc"
)

// Input says what to read.
type Input struct {
	// Paths are files, directories, and "-" for Stdin.
	Paths []string
	Stdin io.Reader
	// Kustomizations and Charts are rendered by their own programs, the latter with HelmFlags.
	Kustomizations, Charts, HelmFlags []string
	// Recursive reads the directories below a directory too.
	Recursive bool
	Exclude   Patterns
	// SkipFaulty leaves out each pod that has a fault.
	SkipFaulty bool
}

const stdinName = "stdin"

// file is one stream of documents.
type file struct {
	name string
	// text is nil if name is a path.
	text        io.Reader
	rendered    *rendered
	inDirectory bool
}

// Load is LoadContext for input that needs no other program.
func Load(in Input) (*Set, error) { return LoadContext(context.Background(), in) }

// LoadContext reads all of in that can be read, and has the rest in Faults. Input without a
// single pod is an error. Even with an error, the Set says what was passed over. ctx ends the programs that it runs.
func LoadContext(ctx context.Context, in Input) (*Set, error) {
	s := &Set{kustomizations: kustomizations{}}
	if err := in.Exclude.check(); err != nil {
		return s, err
	}
	var files []file
	names := slices.Concat(in.Paths, in.Kustomizations, in.Charts)
	for i, path := range in.Paths {
		if path == "-" {
			files, names[i] = append(files, file{name: stdinName, text: in.Stdin}), stdinName
			in.Stdin = strings.NewReader("") // it can be read only once
		} else {
			files = append(files, s.list(path, in)...)
		}
	}
	parts := readAll(append(withoutRepeats(files), s.render(ctx, in)...))
	for _, part := range parts {
		s.mergeNotes(part)
		part.Pods = slices.DeleteFunc(part.Pods, func(p Pod) bool { return p.faulty && in.SkipFaulty })
		s.addPriorities(part.priorities)
	}
	s.scopes = scopesOf(parts)
	s.kustomizations.notePatched(s.scopes)
	for _, scope := range s.scopes {
		scope.resolve(s.priorities)
		s.mergeObjects(scope)
	}
	s.noteInjectedSidecars()

	switch name := strings.Join(names, ", "); {
	case len(s.Pods) > 0:
		return s, nil
	case len(s.Faults) > 0:
		return s, errors.Join(s.Faults...)
	case s.objects == 0 && len(s.Input.PassedOver) == 0:
		return s, fmt.Errorf("%s: the input is empty", name)
	default:
		return s, fmt.Errorf("%s: nothing was planned, as there is no Pod or workload among the %d object(s) read", name, s.objects)
	}
}

// withoutRepeats keeps a file that two paths lead to from being planned twice.
func withoutRepeats(files []file) []file {
	seen := map[string]bool{}
	return slices.DeleteFunc(files, func(f file) bool {
		name := filepath.Clean(f.name)
		repeated := seen[name] && f.text == nil
		seen[name] = true
		return repeated
	})
}

// readAll returns a Set for each file.
func readAll(files []file) []*Set {
	parts := make([]*Set, len(files))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, f := range files {
		group.Go(func() error {
			if f.inDirectory {
				parts[i] = f.readFound()
			} else {
				parts[i] = f.read()
				f.traceBack(parts[i])
			}
			parts[i].dir = f.dir()
			return nil
		})
	}
	_ = group.Wait() // what went wrong is in each part's Faults
	return parts
}

// dir is the absolute path of the directory that f's objects belong to.
func (f file) dir() string {
	dir := filepath.Dir(f.name)
	if f.rendered != nil {
		dir = f.rendered.path
	}
	return absolute(dir)
}

func (f file) read() *Set {
	s := &Set{}
	if f.text == nil {
		opened, err := os.Open(f.name)
		if err != nil {
			s.fail(f.name, err)
			return s
		}
		defer opened.Close()
		f.text = opened
	}
	parts, err := yamldoc.Map(f.name, f.text, f.readDocuments)
	for _, part := range parts {
		s.mergeObjects(part)
		s.mergeNotes(part)
	}
	if err != nil || len(s.Faults) > 0 {
		s.fail(f.name, err)
	}
	return s
}

func (f file) readDocuments(parsed yamldoc.File) (*Set, error) {
	s := &Set{Warnings: parsed.Warnings, inDirectory: f.inDirectory, template: parsed.Source}
	var errs []error
	for _, doc := range parsed.Documents {
		faults := len(s.Faults)
		err := s.object(doc, "")
		for i := faults; i < len(s.Faults); i++ {
			s.Faults[i] = s.withTemplate(s.Faults[i])
		}
		errs = append(errs, s.withTemplate(err))
	}
	return s, errors.Join(errs...)
}

func (s *Set) withTemplate(err error) error {
	if err == nil || s.template == "" {
		return err
	}
	return fmt.Errorf("%w (rendered from %s)", err, s.template)
}

// fail marks a file as broken, by err or by the faults that s has already.
func (s *Set) fail(file string, err error) {
	if s.Input.BrokenFiles = append(s.Input.BrokenFiles, file); err != nil {
		s.Faults = append(s.Faults, err)
	}
}
