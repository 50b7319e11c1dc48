package main

import (
	"encoding/binary"
	"io"
	"net/http"
	"slices"
	"strconv"

	"golang.org/x/net/websocket"
)

const protocol = "v4.channel.k8s.io"

// One numbered channel of a WebSocket. What the client sends reaches it through an unbuffered pipe.
type channel struct {
	socket *websocket.Conn
	number byte
	io.Reader
	io.Closer
}

func (c channel) Write(data []byte) (int, error) {
	return len(data), websocket.Message.Send(c.socket, append([]byte{c.number}, data...))
}

// Like the kubelet, it uses x/net/websocket, and reads the next frame only once the last was taken.
func serveWebSocket(p pod, response http.ResponseWriter, request *http.Request) {
	port, err := strconv.ParseUint(request.URL.Query().Get("port"), 10, 16)
	if err != nil || port == 0 {
		http.Error(response, `query parameter "port" is required`, http.StatusBadRequest)
		return
	}
	handshake := func(config *websocket.Config, _ *http.Request) error {
		if !slices.Contains(config.Protocol, protocol) {
			return websocket.ErrBadWebSocketProtocol
		}
		config.Protocol = []string{protocol}
		return nil
	}
	handle := func(socket *websocket.Conn) {
		defer socket.Close()
		reader, writer := io.Pipe()
		defer writer.Close()
		data, errors := channel{socket, 0, reader, writer}, channel{socket: socket, number: 1}
		go func() {
			defer socket.Close()
			preamble := binary.LittleEndian.AppendUint16(nil, uint16(port))
			data.Write(preamble)
			errors.Write(preamble)
			number := strconv.FormatUint(port, 10)
			p.report(number, p.forward(number, data), errors)
		}()
		for {
			var message []byte
			if websocket.Message.Receive(socket, &message) != nil {
				return
			}
			if len(message) > 0 && message[0] == data.number {
				writer.Write(message[1:])
			}
		}
	}
	websocket.Server{Handshake: handshake, Handler: handle}.ServeHTTP(response, request)
}
