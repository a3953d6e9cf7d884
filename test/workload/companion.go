package main

import (
	"bytes"
	"io"
	"net"
	"os"
	"time"
)

// companion does two things that k3s does within the kubelet's process: it
// drains containerd's log, from stdin, and relays connections to the API server.
// So both stall while the process pid is paused.
func companion(pid string) {
	l, err := net.Listen("tcp", "127.0.0.1:6444")
	check(err)
	go func() {
		for {
			client, err := l.Accept()
			check(err)
			go relay(client, pid)
		}
	}()
	_, err = io.Copy(io.Discard, stalling{os.Stdin, pid})
	check(err)
}

func relay(client net.Conn, pid string) {
	defer client.Close()
	server, err := net.Dial("tcp", "127.0.0.1:6443")
	if err != nil {
		return
	}
	defer server.Close()
	go func() { _, _ = io.Copy(server, stalling{client, pid}) }()
	_, _ = io.Copy(client, stalling{server, pid})
}

type stalling struct {
	r   io.Reader
	pid string
}

func (s stalling) Read(p []byte) (int, error) {
	n, err := s.r.Read(p)
	for {
		if stat, _ := os.ReadFile("/proc/" + s.pid + "/stat"); !bytes.Contains(stat, []byte(") T ")) {
			return n, err
		}
		time.Sleep(50 * time.Millisecond)
	}
}
