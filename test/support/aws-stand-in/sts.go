// Roles: what STS accepts, and which account a key belongs to.
package main

import (
	"net/url"
	"path"
	"regexp"
	"strings"
	"sync"
)

// The patterns of STS's API model, so that a value with a comment or quotes left in it fails as it does at AWS.
var roleParameters = map[string]*regexp.Regexp{
	"RoleArn":         regexp.MustCompile(`^arn:[a-z-]+:iam::\d{12}:role/[\w+=,.@/-]+$`),
	"RoleSessionName": regexp.MustCompile(`^[\w+=,.@-]{2,64}$`),
	"ExternalId":      regexp.MustCompile(`^[\w+=,.@:/-]{2,}$`),
	"SourceIdentity":  regexp.MustCompile(`^[\w+=,.@-]{2,64}$`),
}

var accountsByKey sync.Map

func accountOf(key string) string {
	if account, found := accountsByKey.Load(key); found {
		return account.(string)
	}
	return "111122223333"
}

func assumeRole(call *Call, form url.Values) (any, *Refusal) {
	for name, pattern := range roleParameters {
		if (form.Has(name) || strings.HasPrefix(name, "Role")) && !pattern.MatchString(form.Get(name)) {
			return nil, &Refusal{400, "ValidationError", "Value at '" + name + "' failed to satisfy constraint"}
		}
	}
	if token := form.Get("WebIdentityToken"); call.Key == "" && !strings.HasPrefix(token, "web-token") {
		return nil, &Refusal{400, "InvalidIdentityToken", "Not a token: " + token}
	}
	if form.Has("SerialNumber") && form.Get("TokenCode") != "246810" {
		return nil, &Refusal{403, "AccessDenied", "MultiFactorAuthentication failed with invalid MFA one time pass code."}
	}
	issued := issue(path.Base(form.Get("RoleArn")))
	call.Issued = issued.Key
	accountsByKey.Store(issued.Key, strings.Split(form.Get("RoleArn"), ":")[4])
	return element(form.Get("Action")+"Result", element("Credentials", element("AccessKeyId", issued.Key),
		element("SecretAccessKey", secretOf(issued.Key)), element("SessionToken", tokenOf(issued.Key)),
		element("Expiration", issued.expiration()))), nil
}
