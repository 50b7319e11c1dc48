// A stand-in for the parts of AWS that the provider uses, on loopback only. test/support/aws.ts drives it.
// It listens in plain and with TLS, prints its ports as one line of JSON, and ends when its input closes.
package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"
)

type Instance struct {
	Tags    map[string]string
	Stopped bool
	// Its agent has not registered yet.
	Booting bool
	Subnet  string
	Vpc     string
	// Names that only this instance resolves. All lead to loopback.
	Hosts []string
	// Its own ports, such as 22, by the ports that really listen.
	Ports map[string]int
	// Where pushed keys are written.
	AuthorizedKeys string
}

type Endpoint struct{ Id, Subnet, DnsName string }

// A session document of the account's own. Host and Port are fixed values; without them they are parameters.
type Document struct {
	Host, Port string
	Shell      bool
}

// Settings may be changed at any time; see aws.ts for their meaning.
type Settings struct {
	ApiSettings
	Instances                           map[string]Instance
	Endpoints                           []Endpoint
	Documents                           map[string]Document
	Allowed, ExpiredKeys                []string
	Throttle, CredentialSeconds         int
	AgentVersion                        string
	UnsignedChannel, Kms, KeepAcks      bool
	DropEvery, DuplicateEvery           int
	DelayEvery, PauseEvery, CloseEvery  int
	NotReadyMs                          int
	WrongDigests, Oversized, DeafSocket bool
}

type Call struct {
	Action, Key, Region, Error string
	Host, Issued               string
	Params                     map[string]any
}

var (
	lock       sync.Mutex
	settings   = Settings{AgentVersion: "3.3.1142.0", CredentialSeconds: 3600}
	calls      = []Call{}
	violations = []string{}
	proxied    = []string{}
	sessions   = []*Session{}
	tlsAddress string
)

func current() Settings {
	lock.Lock()
	defer lock.Unlock()
	return settings
}

func record(call Call) {
	lock.Lock()
	defer lock.Unlock()
	calls = append(calls, call)
}

// Notes what a client did that the real service or agent would not take.
func violation(format string, values ...any) {
	lock.Lock()
	defer lock.Unlock()
	violations = append(violations, fmt.Sprintf(format, values...))
}

func allSessions() []*Session {
	lock.Lock()
	defer lock.Unlock()
	return append([]*Session{}, sessions...)
}

func control(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/control/set":
		// Through a copy, since others may be reading the old maps.
		lock.Lock()
		var fields map[string]any
		old, _ := json.Marshal(settings)
		must(json.Unmarshal(old, &fields))
		must(json.NewDecoder(r.Body).Decode(&fields))
		merged, _ := json.Marshal(fields)
		settings = Settings{}
		must(json.Unmarshal(merged, &settings))
		lock.Unlock()
	case "/control/close-sockets":
		for _, session := range allSessions() {
			session.closeSocket()
		}
	case "/control/end-sessions":
		for _, session := range allSessions() {
			session.end("service", "Session terminated by an administrator.")
		}
	}
	reports := []SessionReport{}
	for _, session := range allSessions() {
		reports = append(reports, session.snapshot())
	}
	lock.Lock()
	defer lock.Unlock()
	reply(w, map[string]any{"Calls": calls, "Violations": violations, "Proxied": proxied, "Sessions": reports})
}

// As an HTTP proxy, it leads every name to its own TLS port.
func proxy(w http.ResponseWriter, r *http.Request) {
	lock.Lock()
	proxied = append(proxied, r.Host)
	lock.Unlock()
	far, err := net.Dial("tcp", tlsAddress)
	must(err)
	near, _, err := w.(http.Hijacker).Hijack()
	must(err)
	io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
	splice(near, far)
}

// The end of either direction closes the other side altogether, so there is no half-close.
func splice(one, other io.ReadWriteCloser) {
	go func() { io.Copy(one, other); one.Close() }()
	io.Copy(other, one)
	other.Close()
}

func serve(w http.ResponseWriter, r *http.Request) {
	switch path := r.URL.Path; {
	case r.Method == http.MethodConnect:
		proxy(w, r)
	case strings.HasPrefix(path, "/control/"):
		control(w, r)
	case strings.HasPrefix(path, "/v1/data-channel/"):
		openDataChannel(w, r)
	case path == "/openTunnel":
		openTunnel(w, r)
	case path == "/":
		api(w, r)
	default:
		credentialSource(w, r)
	}
}

func reply(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	json.NewEncoder(w).Encode(value)
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func selfSigned() tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "AWS stand-in"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(48 * time.Hour),
		DNSNames: serverNames(), IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}

func main() {
	certificate := selfSigned()
	plain, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	secure, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{certificate}})
	must(err)
	tlsAddress = secure.Addr().String()
	go http.Serve(plain, http.HandlerFunc(serve))
	go http.Serve(secure, http.HandlerFunc(serve))
	json.NewEncoder(os.Stdout).Encode(map[string]any{
		"port":    plain.Addr().(*net.TCPAddr).Port,
		"tlsPort": secure.Addr().(*net.TCPAddr).Port,
		"ca":      string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})),
	})
	io.Copy(io.Discard, os.Stdin)
}
