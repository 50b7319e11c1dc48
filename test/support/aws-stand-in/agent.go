// The SSM agent's side of a session: acknowledgements, resends, the handshake, and the real smux library.
package main

import (
	"encoding/binary"
	"encoding/json"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/xtaci/smux"
)

type Pending struct {
	message *Message
	sentAt  time.Time
}

type Agent struct {
	session    *Session
	instance   Instance
	properties map[string]string
	isShell    bool
	answered   chan string

	sending sync.Mutex
	next    uint64
	unacked []*Pending

	receiving sync.Mutex
	expected  uint64
	early     map[uint64]*Message
	// Nil during the not-ready window.
	port net.Conn
}

type Acknowledgement struct {
	AcknowledgedMessageType, AcknowledgedMessageId string
	AcknowledgedMessageSequenceNumber              uint64
	IsSequentialMessage                            bool
}

func newAgent(session *Session, instance Instance, properties map[string]string, isShell bool) *Agent {
	return &Agent{session: session, instance: instance, properties: properties, isShell: isShell,
		answered: make(chan string, 1), early: map[uint64]*Message{}}
}

func isAbove(version, other string) bool {
	numbers := func(text string) (parts []int) {
		for _, part := range strings.Split(text, ".") {
			number, _ := strconv.Atoi(part)
			parts = append(parts, number)
		}
		return parts
	}
	return slices.Compare(numbers(version), numbers(other)) > 0
}

func (agent *Agent) run() {
	go agent.resend()
	clientVersion, ok := agent.shakeHands()
	if !ok {
		return
	}
	time.Sleep(time.Duration(current().NotReadyMs) * time.Millisecond)
	// The name is resolved once, here: the session keeps the instance as it was at its start.
	host := agent.properties["host"]
	if !slices.Contains(append([]string{"", "localhost", "127.0.0.1"}, agent.instance.Hosts...), host) {
		agent.session.end("agent", "lookup "+host+" on 10.0.0.2:53: no such host")
		return
	}
	port, err := agent.openPort(clientVersion)
	if err != nil {
		agent.session.end("agent", "Unable to connect to specified port: "+err.Error())
		return
	}
	go func() { <-agent.session.ended; port.Close() }()
	agent.receiving.Lock()
	agent.port = port
	agent.receiving.Unlock()
	for {
		chunk := make([]byte, 1024)
		length, err := port.Read(chunk)
		if err != nil {
			agent.session.end("agent", "")
			return
		}
		agent.send(payloadData, chunk[:length])
		time.Sleep(time.Millisecond)
	}
}

func (agent *Agent) shakeHands() (clientVersion string, ok bool) {
	kind := map[bool]string{false: "Port", true: "Standard_Stream"}[agent.isShell]
	actions := []any{map[string]any{"ActionType": "SessionType",
		"ActionParameters": map[string]any{"SessionType": kind, "Properties": agent.properties}}}
	if current().Kms {
		actions = append(actions, map[string]any{"ActionType": "KMSEncryption", "ActionParameters": map[string]any{"KMSKeyId": "key"}})
	}
	request, _ := json.Marshal(map[string]any{"AgentVersion": current().AgentVersion, "RequestedClientActions": actions})
	agent.send(payloadHandshakeRequest, request)
	select {
	case clientVersion = <-agent.answered:
		agent.session.update(func() { agent.session.report.ClientVersion = clientVersion })
		agent.send(payloadHandshakeComplete, []byte(`{"HandshakeTimeToComplete":1000000,"CustomerMessage":""}`))
		return clientVersion, true
	case <-time.After(15 * time.Second):
		agent.session.end("agent", "Handshake timed out.")
	case <-agent.session.ended:
	}
	return "", false
}

func (agent *Agent) openPort(clientVersion string) (net.Conn, error) {
	dial := func() (net.Conn, error) {
		return agent.instance.dial(agent.properties["host"], agent.properties["portNumber"])
	}
	agentVersion := current().AgentVersion
	if agent.properties["type"] != "LocalPortForwarding" || isAbove("1.1.70", clientVersion) || !isAbove(agentVersion, "3.0.196.0") {
		return dial()
	}
	near, far := net.Pipe()
	config := smux.DefaultConfig()
	config.KeepAliveDisabled = isAbove(clientVersion, "1.2.331.0") && isAbove(agentVersion, "3.1.1511.0")
	server, err := smux.Server(far, config)
	must(err)
	go func() {
		defer server.Close()
		// One dial at a time. A failure is a flag that names no stream, and then the stream's close.
		for {
			stream, err := server.AcceptStream()
			if err != nil {
				return
			}
			agent.session.update(func() { agent.session.report.Streams++ })
			if target, err := dial(); err == nil {
				go splice(stream, target)
			} else {
				agent.send(payloadFlag, binary.BigEndian.AppendUint32(nil, flagDialFailed))
				stream.Close()
			}
		}
	}()
	return near, nil
}

func (agent *Agent) send(payloadType uint32, payload []byte) {
	message := newMessage("output_stream_data", payloadType, payload)
	agent.sending.Lock()
	message.Sequence = agent.next
	if agent.next == 0 {
		message.Flags = 1
	}
	agent.next++
	agent.unacked = append(agent.unacked, &Pending{message, time.Now()})
	agent.sending.Unlock()
	agent.session.forward(*message)
}

// Only the oldest message is sent again, once in each tick.
func (agent *Agent) resend() {
	for {
		select {
		case <-agent.session.ended:
			return
		case <-time.After(100 * time.Millisecond):
		}
		var due *Message
		agent.sending.Lock()
		if len(agent.unacked) > 0 && time.Since(agent.unacked[0].sentAt) > 200*time.Millisecond {
			due, agent.unacked[0].sentAt = agent.unacked[0].message, time.Now()
		}
		agent.sending.Unlock()
		if due != nil {
			agent.session.forward(*due)
		}
	}
}

func (agent *Agent) receive(message *Message) {
	switch message.kind() {
	case "acknowledge":
		agent.acknowledged(message)
	case "input_stream_data":
		agent.receiveInOrder(message)
	default:
		violation("a message of type %q", message.kind())
	}
}

func (agent *Agent) acknowledged(message *Message) {
	var ack Acknowledgement
	if json.Unmarshal(message.Payload, &ack) != nil || ack.AcknowledgedMessageType != "output_stream_data" || !ack.IsSequentialMessage {
		violation("a bad acknowledgement: %s", message.Payload)
	}
	agent.sending.Lock()
	defer agent.sending.Unlock()
	at := slices.IndexFunc(agent.unacked, func(one *Pending) bool { return one.message.Sequence == ack.AcknowledgedMessageSequenceNumber })
	if at < 0 {
		return
	}
	if id := agent.unacked[at].message.id(); id != ack.AcknowledgedMessageId {
		violation("message %s was acknowledged as %s", id, ack.AcknowledgedMessageId)
	}
	agent.unacked = slices.Delete(agent.unacked, at, at+1)
}

// A message in order is acknowledged after it was passed on, and an early one at once.
func (agent *Agent) receiveInOrder(message *Message) {
	agent.receiving.Lock()
	defer agent.receiving.Unlock()
	isNotReady := message.Sequence == agent.expected && message.PayloadType != payloadHandshakeResponse && agent.port == nil
	isRepeated := message.Sequence < agent.expected
	repeatsAcks := current().KeepAcks || !isAbove("3.2.1041.0", current().AgentVersion)
	if isNotReady || (isRepeated && !repeatsAcks) {
		return
	}
	if message.Sequence == agent.expected {
		agent.handle(message)
		agent.expected++
	} else if !isRepeated {
		agent.early[message.Sequence] = message
	}
	payload, _ := json.Marshal(Acknowledgement{message.kind(), message.id(), message.Sequence, true})
	ack := newMessage("acknowledge", 0, payload)
	ack.Flags = 3
	agent.session.forward(*ack)
	for ; agent.early[agent.expected] != nil; agent.expected++ {
		agent.handle(agent.early[agent.expected])
		delete(agent.early, agent.expected)
	}
}

func (agent *Agent) handle(message *Message) {
	switch {
	case message.PayloadType == payloadHandshakeResponse:
		var response struct {
			ClientVersion          string
			ProcessedClientActions []struct{ ActionStatus int }
		}
		json.Unmarshal(message.Payload, &response)
		for _, action := range response.ProcessedClientActions {
			if action.ActionStatus != 1 {
				agent.session.end("agent", "An action failed on the client.")
			}
		}
		agent.answered <- response.ClientVersion
	case agent.port == nil:
		violation("data before the end of the handshake")
	case message.PayloadType == payloadData:
		agent.port.Write(message.Payload)
	case message.PayloadType == payloadFlag && binary.BigEndian.Uint32(message.Payload) == flagTerminate:
		agent.session.end("flag", "")
	}
}
