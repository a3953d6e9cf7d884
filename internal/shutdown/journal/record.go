package journal

import (
	"encoding/json"
	"fmt"
	"time"
)

// Record is one line of the file: the fields of an event, and "at".
type Record struct {
	At time.Duration
	// Event is nil if a later release wrote a kind that this one does not know.
	Event Event
}

// kinds tells each kind of event by a key that no other kind has.
var kinds = map[string]func([]byte) (Event, error){
	"begin": decode[Begun], "joined": decode[Joined], "calledOff": decode[Cancelled], "outcome": decode[Concluded],
	"admit": decode[Admitted], "planned": decode[Admitted], "untouched": decode[Fenced], "deleted": decode[Fenced],
	"wave": decode[WaveTimed], "step": decode[StepTaken], "state": decode[Reached], "settled": decode[Settled],
	"event": decode[ContainerStep], "signal": decode[SignalSent], "exit": decode[ExitRecorded], "harm": decode[Harmed],
	"turn": decode[Awaited], "extendedBy": decode[Extended], "prepared": decode[Prepared],
}

func decode[E Event](data []byte) (Event, error) {
	var e E
	err := json.Unmarshal(data, &e)
	return e, err
}

// MarshalJSON implements [json.Marshaler].
func (r Record) MarshalJSON() ([]byte, error) {
	fields, err := json.Marshal(r.Event)
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, `{"at":%d,%s`, r.At, fields[1:]), nil
}

// UnmarshalJSON implements [json.Unmarshaler].
func (r *Record) UnmarshalJSON(data []byte) (err error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return err
	}
	for key := range fields {
		if decode := kinds[key]; decode != nil {
			if r.Event, err = decode(data); err != nil {
				return err
			}
		}
	}
	return json.Unmarshal(fields["at"], &r.At)
}
