// An EC2 Instance Connect Endpoint: raw bytes in binary messages.
package main

import (
	"fmt"
	"net"
	"net/http"
	"slices"

	"github.com/gorilla/websocket"
)

// Reaches only loopback, whatever it is asked for.
func (instance Instance) dial(host, port string) (net.Conn, error) {
	if host != "" && host != "localhost" && host != "127.0.0.1" && !slices.Contains(instance.Hosts, host) {
		return nil, fmt.Errorf("lookup %s: no such host", host)
	}
	if listening, moved := instance.Ports[port]; moved {
		port = fmt.Sprint(listening)
	} else if len(port) < 4 {
		return nil, fmt.Errorf("dial tcp :%s: connection refused", port)
	}
	return net.Dial("tcp", "127.0.0.1:"+port)
}

func openTunnel(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	endpoint, port, address := query.Get("instanceConnectEndpointId"), query.Get("remotePort"), query.Get("privateIpAddress")
	params := map[string]any{"endpoint": endpoint, "port": port, "address": address}
	if query.Has("maxTunnelDuration") {
		params["seconds"] = query.Get("maxTunnelDuration")
	}
	if !admitUpgrade(w, r, Call{Action: "ec2-instance-connect:OpenTunnel", Params: params}) {
		return
	}
	if port != "22" && port != "3389" {
		http.Error(w, "The specified RemotePort is not valid. Specify either 22 or 3389.", http.StatusBadRequest)
		return
	}
	socket, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer socket.Close()
	var target net.Conn
	for id, instance := range current().Instances {
		if addressOf(id) == address {
			target, _ = instance.dial("", port)
		}
	}
	if target == nil {
		socket.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(1011, "Unable to connect to target"))
		return
	}
	defer target.Close()
	go func() {
		for chunk := make([]byte, 65000); ; {
			length, err := target.Read(chunk)
			if err != nil {
				socket.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(1000, ""))
				return
			}
			socket.WriteMessage(websocket.BinaryMessage, chunk[:length])
		}
	}()
	socket.SetReadLimit(65000)
	for {
		_, chunk, err := socket.ReadMessage()
		if err == websocket.ErrReadLimit {
			violation("a message to the endpoint is larger than the AWS CLI ever sends")
		}
		if err != nil {
			return
		}
		target.Write(chunk)
	}
}
