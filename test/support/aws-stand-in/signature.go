// Who is calling, and may they. Signatures are made again with AWS's own Go signer, and compared.
package main

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go/aws/credentials"
	v4 "github.com/aws/aws-sdk-go/aws/signer/v4"
)

type Refusal struct {
	Status        int
	Code, Message string
}

var authorization = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)$`)

func secretOf(key string) string { return "secret-of-" + key }

// Only temporary keys have a token.
func tokenOf(key string) string {
	if strings.HasPrefix(key, "ASIA") {
		return "token/of+" + key
	}
	return ""
}

// Fills in the call's key and region.
func authenticate(r *http.Request, body []byte, service string, call *Call) *Refusal {
	query := r.URL.Query()
	presigned := query.Has("X-Amz-Signature")
	scope, headers, signature := query.Get("X-Amz-Credential"), query.Get("X-Amz-SignedHeaders"), query.Get("X-Amz-Signature")
	date, token := query.Get("X-Amz-Date"), query.Get("X-Amz-Security-Token")
	if !presigned {
		parts := authorization.FindStringSubmatch(r.Header.Get("Authorization"))
		if parts == nil {
			return &Refusal{403, "MissingAuthenticationTokenException", "Missing Authentication Token"}
		}
		scope, headers, signature = parts[1], parts[2], parts[3]
		date, token = r.Header.Get("X-Amz-Date"), r.Header.Get("X-Amz-Security-Token")
	}
	fields := strings.Split(scope, "/")
	signedAt, err := time.Parse("20060102T150405Z", date)
	if len(fields) != 5 || err != nil || token != tokenOf(fields[0]) {
		return &Refusal{400, "UnrecognizedClientException", "The security token included in the request is invalid."}
	}
	call.Key, call.Region = fields[0], fields[2]

	again, _ := http.NewRequest(r.Method, "https://"+r.Host+r.RequestURI, nil)
	for _, name := range strings.Split(headers, ";") {
		if name != "host" {
			again.Header.Set(name, r.Header.Get(name))
		}
	}
	signer := v4.NewSigner(credentials.NewStaticCredentials(call.Key, secretOf(call.Key), token))
	var expected string
	if presigned {
		seconds, _ := strconv.Atoi(query.Get("X-Amz-Expires"))
		query.Del("X-Amz-Signature")
		again.URL.RawQuery = query.Encode()
		signer.Presign(again, nil, service, call.Region, time.Duration(seconds)*time.Second, signedAt)
		expected = again.URL.Query().Get("X-Amz-Signature")
	} else {
		signer.Sign(again, bytes.NewReader(body), service, call.Region, signedAt)
		expected = authorization.FindStringSubmatch(again.Header.Get("Authorization"))[3]
	}
	if signature != expected {
		return &Refusal{400, "InvalidSignatureException", "The request signature we calculated does not match the signature you provided."}
	}
	if now().Sub(signedAt).Abs() > 5*time.Minute {
		code := map[string]string{"ec2": "RequestExpired", "sts": "SignatureDoesNotMatch"}[service]
		return &Refusal{400, cmp.Or(code, "InvalidSignatureException"), "Signature expired: " + date}
	}
	if slices.Contains(current().ExpiredKeys, call.Key) {
		return &Refusal{400, "ExpiredTokenException", "The security token included in the request is expired"}
	}
	return nil
}

func authorize(call *Call) *Refusal {
	// No policy can deny GetCallerIdentity.
	if allowed := current().Allowed; allowed == nil || call.Action == "sts:GetCallerIdentity" || slices.Contains(allowed, call.Action) {
		return nil
	}
	// EC2 does not say which action it refused.
	if strings.HasPrefix(call.Action, "ec2:") {
		return &Refusal{403, "UnauthorizedOperation", "You are not authorized to perform this operation."}
	}
	user := "arn:aws:iam::111122223333:user/" + call.Key
	return &Refusal{400, "AccessDeniedException", fmt.Sprintf("User: %s is not authorized to perform this call", user)}
}

func throttle(call *Call) *Refusal {
	lock.Lock()
	defer lock.Unlock()
	if settings.Throttle == 0 {
		return nil
	}
	settings.Throttle--
	if strings.HasPrefix(call.Action, "ec2:") {
		return &Refusal{503, "RequestLimitExceeded", "Request limit exceeded."}
	}
	return &Refusal{400, "ThrottlingException", "Rate exceeded"}
}

func admit(r *http.Request, body []byte, call *Call) *Refusal {
	service, _, _ := strings.Cut(call.Action, ":")
	if refusal := authenticate(r, body, service, call); refusal != nil {
		return refusal
	}
	if refusal := throttle(call); refusal != nil {
		return refusal
	}
	return authorize(call)
}

// Records a request for a WebSocket, and answers it if it is refused.
func admitUpgrade(w http.ResponseWriter, r *http.Request, call Call) bool {
	refusal := admit(r, nil, &call)
	if refusal != nil {
		call.Error = refusal.Code
		status := http.StatusForbidden
		if refusal.Code == "ThrottlingException" {
			status = http.StatusTooManyRequests
		}
		http.Error(w, refusal.Message, status)
	}
	record(call)
	return refusal == nil
}
