// Command vmguest lets a test into a virtual machine, as nsenter lets it into the
// other nodes. It asks for no credentials, since only the rig's network reaches it.
//
//	vmguest ADDRESS
//
//	GET /PATH             a file
//	PUT /PATH             writes one
//	POST /?arg=A&arg=B    runs a command, and returns its outcome as JSON
//	CONNECT HOST:PORT     a connection from inside the machine
package main

import (
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

func main() {
	handlers := map[string]func(http.ResponseWriter, *http.Request) error{
		http.MethodGet: read, http.MethodPut: write, http.MethodPost: run, http.MethodConnect: connect,
	}
	log.Fatal(http.ListenAndServe(os.Args[1], http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if handle := handlers[r.Method]; handle == nil {
			w.WriteHeader(http.StatusMethodNotAllowed)
		} else if err := handle(w, r); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})))
}

func read(w http.ResponseWriter, r *http.Request) error {
	data, err := os.ReadFile(r.URL.Path)
	if err == nil {
		_, err = w.Write(data)
	}
	return err
}

func write(_ http.ResponseWriter, r *http.Request) error {
	data, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(r.URL.Path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(r.URL.Path, data, 0o644)
}

func run(w http.ResponseWriter, r *http.Request) error {
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(r.Context(), "/usr/bin/env", r.URL.Query()["arg"]...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	_ = cmd.Run() // the exit code says it
	return json.NewEncoder(w).Encode(struct {
		Stdout, Stderr string
		ExitCode       int
	}{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()})
}

func connect(w http.ResponseWriter, r *http.Request) error {
	server, err := net.Dial("tcp", r.Host)
	if err != nil {
		return err
	}
	defer server.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer client.Close()
	// Either side may hang up at any time, which ends the other's copy.
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
	return nil
}
