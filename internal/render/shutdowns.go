package render

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/winddown-dev/winddown/internal/api"
)

// Shutdowns draws a row for each. A node's name is never clipped, since it gets pasted
// into the next command, so a long one makes the table wider than other text.
func Shutdowns(w io.Writer, list api.Shutdowns) error {
	var table strings.Builder
	var notes page
	columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	for i, item := range list.Items {
		title, name, cells := "NUMBER", "report "+strconv.Itoa(item.Number), strconv.Itoa(item.Number)
		if item.Ready != nil {
			title, name, cells = "NODE\tREADY", item.Node, Plain(item.Node)+"\t"+yesNo(*item.Ready)
		}
		if i == 0 {
			fmt.Fprintln(columns, title+"\tSTARTED (UTC)\tCAUSE\tOUTCOME\tTOOK\tPODS\tKILLED\tLEFT\tHARM")
		}
		fmt.Fprintln(columns, cells+"\t"+summaryCells(item))
		if item.Error != "" {
			notes.say(0, name+": "+item.Error)
		}
	}
	_ = columns.Flush() // a buffer does not fail
	if _, err := io.WriteString(w, table.String()); err != nil {
		return err
	}
	return notes.writeTo(w)
}

func summaryCells(item api.Listed) string {
	const longest = 12 // of causes and outcomes: one node must not widen every row
	switch s := item.Shutdown; {
	case s != nil:
		return fmt.Sprintf("%s\t%s\t%s\t%s\t%d\t%d\t%d\t%s", s.StartedAt.UTC().Format("2006-01-02 15:04"),
			clip(string(s.Cause), longest), clip(string(s.Outcome), longest), clip(moment(&s.Seconds), longest), s.Pods, s.Killed, s.LeftRunning,
			cmp.Or(clip(api.JoinHarm(s.Harm), len(api.JoinHarm(api.HarmIDs))), "-"))
	case item.Error != "":
		return "-\t-\tunreadable\t-\t-\t-\t-\t-"
	default:
		return "-\t-\tno report\t-\t-\t-\t-\t-"
	}
}
