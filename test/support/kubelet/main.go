// A stand-in for the port-forward endpoint of a kubelet and its container runtime.
//
// Usage: kubelet ADDRESS CERTIFICATE KEY FOLDER
//
// The file FOLDER/NAMESPACE.POD.PORT holds the loopback port that stands for that port of that pod.
// It speaks SPDY, as kubectl does, and the WebSocket protocol v4.channel.k8s.io.
// In a pod whose name begins with "sluggish", each dial takes a while.
package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// containerd gives the second direction this long once the first has ended.
const grace = time.Second

type pod struct{ folder, namespace, name string }

// forward behaves as containerd does: it reads nothing before its dial has succeeded, closes the stream
// before its error is reported, and passes on no half-close.
func (p pod) forward(port string, stream io.ReadWriteCloser) error {
	defer stream.Close()
	if strings.HasPrefix(p.name, "sluggish") {
		time.Sleep(300 * time.Millisecond)
	}
	local, err := os.ReadFile(filepath.Join(p.folder, p.namespace+"."+p.name+"."+port))
	var target net.Conn
	if err == nil {
		target, err = net.Dial("tcp", "127.0.0.1:"+string(local))
	}
	if err != nil {
		return fmt.Errorf("failed to connect to localhost:%s inside namespace: connect: connection refused", port)
	}
	defer target.Close()

	ended := make(chan error, 2)
	relay := func(to io.Writer, from io.Reader) {
		_, err := io.Copy(to, from)
		ended <- err
	}
	go relay(stream, target)
	go relay(target, stream)
	if err = <-ended; err != nil {
		return err
	}
	select {
	case err = <-ended:
	case <-time.After(grace):
	}
	return err
}

func (p pod) report(port string, err error, to io.Writer) {
	if err != nil {
		fmt.Fprintf(to, "error forwarding port %s to pod %s, uid : %v", port, p.name, err)
	}
}

func isReset(err error) bool { return errors.Is(err, syscall.ECONNRESET) }

func main() {
	certificate, err := tls.LoadX509KeyPair(os.Args[2], os.Args[3])
	if err != nil {
		log.Fatal(err)
	}
	listener, err := tls.Listen("tcp", os.Args[1], &tls.Config{Certificates: []tls.Certificate{certificate}})
	if err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("/portForward/", func(response http.ResponseWriter, request *http.Request) {
		path := strings.Split(request.URL.Path, "/")
		p := pod{os.Args[4], path[2], path[3]}
		if strings.EqualFold(request.Header.Get("Upgrade"), "websocket") {
			serveWebSocket(p, response, request)
		} else {
			serveSpdy(p, response)
		}
	})
	fmt.Println("listening")
	log.Fatal(http.Serve(listener, nil))
}
