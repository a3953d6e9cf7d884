package render

import (
	"bytes"
	"fmt"
	"io"
)

// screen prints some lines for good, and below them others that the next frame replaces.
type screen struct {
	w io.Writer
	// rows is 0 for a plain stream, which gets only the lasting lines.
	rows int
	// transient counts the lines that the next frame erases.
	transient int
}

func (s *screen) show(settled, growing page) error {
	var frame bytes.Buffer
	if s.transient > 0 {
		fmt.Fprintf(&frame, "\x1b[%dF\x1b[J", s.transient)
	}
	// Lines that scroll off the top could not be erased.
	s.transient = min(len(growing), max(0, s.rows-1))
	settled = append(settled, growing[:s.transient]...)
	_ = settled.writeTo(&frame) // a buffer does not fail
	_, err := frame.WriteTo(s.w)
	return err
}
