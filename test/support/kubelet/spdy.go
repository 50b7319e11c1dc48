package main

import (
	"bufio"
	"net"
	"net/http"
	"sync"

	"github.com/moby/spdystream"
)

// The HTTP server may have read the client's first bytes already, so the kubelet reads on through its buffer.
type bufferedConn struct {
	net.Conn
	buffer *bufio.Reader
}

func (c bufferedConn) Read(data []byte) (int, error) { return c.buffer.Read(data) }

// Each connection of the client is a pair of streams with one request id, which may be handled in either order.
func serveSpdy(p pod, response http.ResponseWriter) {
	response.Header().Set("Connection", "Upgrade")
	response.Header().Set("Upgrade", "SPDY/3.1")
	response.Header().Set("X-Stream-Protocol-Version", "portforward.k8s.io")
	response.WriteHeader(http.StatusSwitchingProtocols)
	socket, buffers, err := response.(http.Hijacker).Hijack()
	if err != nil {
		return
	}
	defer socket.Close()
	connection, err := spdystream.NewConnection(bufferedConn{socket, buffers.Reader}, true)
	if err != nil {
		return
	}
	var halves sync.Map
	connection.Serve(func(stream *spdystream.Stream) {
		stream.SendReply(http.Header{}, false)
		id := stream.Headers().Get("requestID")
		other, isPair := halves.LoadOrStore(id, stream)
		if !isPair {
			return
		}
		halves.Delete(id)
		data, errors := stream, other.(*spdystream.Stream)
		if data.Headers().Get("streamType") == "error" {
			data, errors = errors, data
		}
		go func() {
			defer errors.Close()
			defer data.Close()
			port := data.Headers().Get("port")
			// containerd 1.7 tells of a target's reset only by resetting the error stream.
			if err := p.forward(port, data); isReset(err) {
				errors.Reset()
			} else {
				p.report(port, err, errors)
			}
		}()
	})
}
