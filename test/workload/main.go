// Command workload is the program in the tests' container images. It writes down
// what happens to it, so that tests judge by what containers saw and not by what
// winddown says it did.
//
//	workload serve [flags]     a container's main process
//	workload hook [flags]      an exec hook
//	workload begin|done|undo   a handover's handlers
//	workload load URL          a client that notes the fate of each request
//	workload pause             a sandbox's process
//	workload companion PID     what k3s does for containerd and the API
//
// Under the names true, false and sleep it is those programs. $LOG_NAME replaces the
// last part of -log.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

var (
	logFile   = flag.String("log", "", "the file to write to")
	name      = flag.String("name", "", "the container's name")
	takes     = flag.String("takes", "0s", `how long to take over the hook, or to exit after a signal; or "never"`)
	listen    = flag.String("listen", "", "NETWORK:PORT to serve HTTP on")
	readyFile = flag.String("ready-file", "", "fail /ready until this file exists")
	look      = flag.String("look", "", "note at the signal whether this file exists")
	fail      = flag.Bool("fail", false, "have the hook exit 1")
	flood     = flag.Bool("flood", false, "have the hook write 64 MiB")
	orphan    = flag.Bool("orphan", false, "have the hook leave a child that holds its output open")
	until     = flag.String("until", "", "finish, with no signal, once this file exists")
	keep      = flag.String("keep", "", "create this file, and note if it is there already")
	child     = flag.String("child", "", "a command to run until the container ends")
	records   = flag.String("records", "", "append to the file that comes to match this pattern, until the exit")
)

const handedOver = "/handed-over"

func main() {
	switch filepath.Base(os.Args[0]) {
	case "true":
		return
	case "false":
		os.Exit(1)
	case "sleep":
		pass(os.Args[1] + "s")
		return
	}
	signals := make(chan os.Signal, 4)
	check(flag.CommandLine.Parse(os.Args[2:]))
	if pod := os.Getenv("LOG_NAME"); pod != "" {
		*logFile = filepath.Join(filepath.Dir(*logFile), pod)
	}
	switch os.Args[1] {
	case "serve":
		signal.Notify(signals, syscall.SIGTERM, syscall.SIGQUIT)
		serve(signals)
	case "hook":
		execHook()
	case "begin":
		if note("begin"); *takes != "never" {
			pass(*takes)
			note("handed-over")
			check(os.WriteFile(handedOver, nil, 0o600))
		}
	case "done":
		_, err := os.Stat(handedOver)
		check(err)
	case "undo":
		note("undo")
		check(os.RemoveAll(handedOver))
	case "load":
		load(flag.Arg(0))
	case "pause":
		signal.Notify(signals, syscall.SIGTERM)
		<-signals
	case "companion":
		companion(flag.Arg(0))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func note(what string) {
	f, err := os.OpenFile(*logFile, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	check(err)
	_, err = fmt.Fprintln(f, time.Now().UnixMicro(), *name, what)
	check(errors.Join(err, f.Close()))
}

func pass(duration string) {
	d, err := time.ParseDuration(duration)
	if err != nil {
		d = 24 * time.Hour
	}
	time.Sleep(d)
}

func hook(duration string) {
	note("hook")
	pass(duration)
	note("hook-done")
}

func execHook() {
	if *orphan {
		cmd := exec.Command("/workload", "pause")
		cmd.Stdout = os.Stdout
		check(cmd.Start())
	}
	for n := 0; *flood && n < 64; n++ {
		_, err := os.Stdout.Write(make([]byte, 1<<20))
		check(err)
	}
	if hook(*takes); *fail {
		os.Exit(1)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func serve(signals <-chan os.Signal) {
	if *listen != "" {
		serveHTTP()
	}
	if *keep != "" {
		if exists(*keep) {
			note("kept")
		}
		check(os.WriteFile(*keep, nil, 0o600))
	}
	if words := strings.Fields(*child); len(words) > 0 {
		cmd := exec.Command(words[0], words[1:]...)
		cmd.Stderr = os.Stderr
		check(cmd.Start())
	}
	var writes <-chan time.Time
	if *records != "" {
		writes = time.Tick(20 * time.Millisecond)
	}
	note("start")

	var volume recorder
	exit := make(chan struct{}, 1)
	if *until != "" {
		go func() {
			for !exists(*until) {
				time.Sleep(20 * time.Millisecond)
			}
			exit <- struct{}{}
		}()
	}
	var heartbeat <-chan time.Time // the last one dates a SIGKILL
	for {
		select {
		case s := <-signals:
			number, _ := s.(syscall.Signal)
			note("signal:" + strconv.Itoa(int(number)))
			if *look != "" {
				note("saw:" + strconv.FormatBool(exists(*look)))
			}
			heartbeat = cmp.Or(heartbeat, time.Tick(40*time.Millisecond))
			go func() {
				pass(*takes)
				exit <- struct{}{}
			}()
		case <-writes:
			volume.write(*records)
		case <-heartbeat:
			note("alive")
		case <-exit:
			note("exit")
			return
		}
	}
}

// load sends 50 requests a second, each on a connection of its own.
func load(url string) {
	client := &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	note("start")
	for range time.Tick(20 * time.Millisecond) {
		go func() {
			resp, err := client.Get(url)
			if err == nil && resp.Body.Close() == nil {
				note("served")
			} else {
				note("failed")
			}
		}()
	}
}

func serveHTTP() {
	network, port, err := net.SplitHostPort(*listen)
	check(err)
	l, err := net.Listen(network, ":"+port)
	check(err)
	mux := http.NewServeMux()
	mux.HandleFunc("/hook", func(_ http.ResponseWriter, r *http.Request) { hook(r.FormValue("takes")) })
	mux.HandleFunc("/ready", func(w http.ResponseWriter, _ *http.Request) {
		if *readyFile != "" && !exists(*readyFile) {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	go func() { check((&http.Server{Handler: mux, ReadHeaderTimeout: time.Hour}).Serve(l)) }()
}
