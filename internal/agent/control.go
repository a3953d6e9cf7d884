package agent

import (
	"context"
	"encoding/json"
	"net/http"
)

// controlRoutes are served on the unix socket, to the CLI of the same release.
func (a *Agent) controlRoutes() http.Handler {
	mux, h := http.NewServeMux(), &holder{a.core, a.observer, a.coverage, a.verdicts}
	mux.Handle("POST /stop-all", action(h.stopAll))
	mux.Handle("POST /reboot", action(a.rebooter.answer))
	mux.Handle("POST /check", action(a.verdicts.answer))
	mux.Handle("POST /system-stop", action(a.coverage.systemStop))
	mux.Handle("POST /resume", action(h.resume))
	mux.Handle("POST /stopping", action(a.observer.markStopping))
	mux.Handle("POST /reload", action(a.reload))
	mux.Handle("POST /describe", action(a.examiner.describe))
	return mux
}

// action decodes a request for f, which returns an error only before it has answered.
func action[T any](f func(context.Context, http.ResponseWriter, T) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request T
		body, err := readBody(r.Body)
		if err == nil {
			err = json.Unmarshal(body, &request)
		}
		if err == nil {
			err = f(r.Context(), w, request)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
		}
	}
}
