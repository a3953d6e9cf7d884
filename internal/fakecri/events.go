package fakecri

import (
	eventtypes "github.com/containerd/containerd/api/events"
	"github.com/containerd/containerd/api/services/events/v1"
	"github.com/containerd/containerd/api/types"
	"google.golang.org/protobuf/types/known/anypb"
)

// eventService publishes task exits, whatever the filter.
type eventService struct {
	events.UnimplementedEventsServer
	r *Runtime
}

func (s eventService) Subscribe(_ *events.SubscribeRequest, stream events.Events_SubscribeServer) error {
	exits := make(chan *container, 4096)
	s.r.mu.Lock()
	if s.r.subscribers == nil {
		s.r.subscribers = map[chan *container]bool{}
	}
	s.r.subscribers[exits] = true
	s.r.mu.Unlock()
	defer func() {
		s.r.mu.Lock()
		defer s.r.mu.Unlock()
		delete(s.r.subscribers, exits)
	}()

	for {
		select {
		case <-stream.Context().Done():
			return nil
		case c := <-exits:
			event, err := anypb.New(&eventtypes.TaskExit{ContainerID: c.item.GetId(), ID: c.item.GetId(), ExitStatus: uint32(c.exitCode)})
			if err != nil {
				return err
			}
			if err := stream.Send(&types.Envelope{Namespace: "k8s.io", Topic: "/tasks/exit", Event: event}); err != nil {
				return err
			}
		}
	}
}
