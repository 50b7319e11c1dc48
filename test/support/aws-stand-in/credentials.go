// The unsigned sources of credentials: SSO, a container's endpoint and instance metadata.
package main

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"time"
)

type Issued struct {
	Key     string
	Expires time.Time
}

var issuedCount atomic.Int64

var ssoRole = regexp.MustCompile(`^\d{12}/[\w+=,.@-]+$`)

// A temporary key whose id says where it came from, such as ASIA-sso-3.
func issue(source string) Issued {
	lifetime := time.Duration(current().CredentialSeconds) * time.Second
	return Issued{fmt.Sprintf("ASIA-%s-%d", source, issuedCount.Add(1)), now().Add(lifetime)}
}

func (issued Issued) expiration() string { return issued.Expires.UTC().Format(time.RFC3339) }

func (issued Issued) asMetadata() map[string]string {
	return map[string]string{"Code": "Success", "AccessKeyId": issued.Key, "SecretAccessKey": secretOf(issued.Key),
		"Token": tokenOf(issued.Key), "Expiration": issued.expiration()}
}

func credentialSource(w http.ResponseWriter, r *http.Request) {
	query, ssoToken := r.URL.Query(), r.Header.Get("X-Amz-Sso_bearer_token")
	call := Call{Action: r.URL.Path, Host: r.Host}
	defer func() { record(call) }()
	hasMetadataToken := r.Header.Get("X-Aws-Ec2-Metadata-Token") == "metadata-token"
	switch path := r.URL.Path; {
	case path == "/federation/credentials" && strings.HasPrefix(ssoToken, "sso-token") &&
		ssoRole.MatchString(query.Get("account_id")+"/"+query.Get("role_name")):
		issued := issue("sso")
		call.Issued = issued.Key
		call.Params = map[string]any{"Account": query.Get("account_id"), "Role": query.Get("role_name"), "Token": ssoToken}
		reply(w, map[string]any{"roleCredentials": map[string]any{"accessKeyId": issued.Key,
			"secretAccessKey": secretOf(issued.Key), "sessionToken": tokenOf(issued.Key), "expiration": issued.Expires.UnixMilli()}})
	case path == "/token":
		reply(w, map[string]any{"accessToken": "sso-token", "expiresIn": 3600, "tokenType": "Bearer"})
	case path == "/container" && r.Header.Get("Authorization") == "container-token":
		reply(w, issue("container").asMetadata())
	case path == "/latest/api/token":
		w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "21600")
		io.WriteString(w, "metadata-token")
	case path == "/latest/meta-data/placement/region" && hasMetadataToken:
		io.WriteString(w, "ap-south-1")
	case path == "/latest/meta-data/iam/security-credentials/" && hasMetadataToken:
		io.WriteString(w, "runner")
	case path == "/latest/meta-data/iam/security-credentials/runner" && hasMetadataToken:
		reply(w, issue("instance").asMetadata())
	default:
		w.Header().Set("X-Amzn-Errortype", "UnauthorizedException")
		w.WriteHeader(http.StatusUnauthorized)
		reply(w, map[string]string{"message": "Session token not found or invalid"})
	}
}
