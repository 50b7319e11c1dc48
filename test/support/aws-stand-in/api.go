// The calls of SSM, EC2, EC2 Instance Connect and STS.
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// ApiSettings is the part of Settings that the API reads.
type ApiSettings struct {
	ClockAheadSeconds int
}

func now() time.Time {
	return time.Now().Add(time.Duration(current().ClockAheadSeconds) * time.Second)
}

// The names in the certificate. A client gets here under AWS's own names by using the stand-in as its proxy.
func serverNames() []string {
	names := []string{"localhost", "*.aws.test"}
	for domains, regions := range map[string]string{
		"amazonaws.com api.aws":                         "eu-west-1 eu-north-1 us-east-1 ap-south-1 us-gov-west-1",
		"amazonaws.com.cn api.amazonwebservices.com.cn": "cn-north-1",
		"amazonaws.eu api.amazonwebservices.eu":         "eusc-de-east-1",
		"c2s.ic.gov api.aws.ic.gov":                     "us-iso-east-1",
		"sc2s.sgov.gov api.aws.scloud":                  "us-isob-east-1",
		"cloud.adc-e.uk api.cloud-aws.adc-e.uk":         "eu-isoe-west-1",
		"csp.hci.ic.gov api.aws.hci.ic.gov":             "us-isof-south-1",
	} {
		for _, domain := range strings.Fields(domains) {
			for _, region := range strings.Fields(regions) {
				for _, start := range []string{"*.", "*.sso.", "*.sso-fips."} {
					names = append(names, start+region+"."+domain)
				}
			}
		}
	}
	return names
}

var servicesByTarget = map[string]string{"AmazonSSM": "ssm", "AWSEC2InstanceConnectService": "ec2-instance-connect"}

func api(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	call := Call{Host: r.Host, Params: map[string]any{}}
	w.Header().Set("Date", now().UTC().Format(http.TimeFormat))
	target, name, isJson := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	form, _ := url.ParseQuery(string(body))
	if isJson {
		call.Action = servicesByTarget[target] + ":" + name
		json.Unmarshal(body, &call.Params)
	} else {
		name = form.Get("Action")
		call.Action = map[string]string{"2016-11-15": "ec2", "2011-06-15": "sts"}[form.Get("Version")] + ":" + name
		for key := range form {
			call.Params[key] = form.Get(key)
		}
	}

	var result any
	var refusal *Refusal
	if call.Action != "sts:AssumeRoleWithWebIdentity" {
		refusal = admit(r, body, &call)
	}
	if refusal == nil {
		result, refusal = perform(r, &call, body, form)
	}
	if refusal != nil {
		call.Error = refusal.Code
	}
	record(call)

	switch {
	case refusal == nil && isJson:
		reply(w, result)
	case refusal == nil:
		fmt.Fprintf(w, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<%sResponse xmlns=\"urn:stand-in\">\n%s\n</%[1]sResponse>", name, result)
	case isJson:
		w.WriteHeader(refusal.Status)
		reply(w, map[string]string{"__type": refusal.Code, "Message": refusal.Message})
	default:
		w.WriteHeader(refusal.Status)
		fault := element("Error", element("Code", refusal.Code), element("Message", html.EscapeString(refusal.Message)))
		if strings.HasPrefix(call.Action, "ec2:") {
			io.WriteString(w, element("Response", element("Errors", fault)))
		} else {
			io.WriteString(w, element("ErrorResponse", fault))
		}
	}
}

func perform(r *http.Request, call *Call, body []byte, form url.Values) (any, *Refusal) {
	switch call.Action {
	case "ssm:StartSession":
		return startSession(r, body)
	case "ssm:ResumeSession", "ssm:TerminateSession":
		session := findSession(fmt.Sprint(call.Params["SessionId"]))
		if session == nil {
			return nil, &Refusal{400, "DoesNotExistException", "No such session."}
		}
		if call.Action == "ssm:TerminateSession" {
			session.end("call", "")
		}
		return session.ticket(r), nil
	case "ec2-instance-connect:SendSSHPublicKey":
		instance, found := current().Instances[fmt.Sprint(call.Params["InstanceId"])]
		if !found {
			return nil, &Refusal{400, "EC2InstanceNotFoundException", "Instance not found."}
		}
		must(os.WriteFile(instance.AuthorizedKeys, fmt.Appendln(nil, call.Params["SSHPublicKey"]), 0o600))
		return map[string]any{"RequestId": "1", "Success": true}, nil
	case "ec2:DescribeInstances":
		return describeInstances(form)
	case "ec2:DescribeInstanceConnectEndpoints":
		return describeEndpoints(form), nil
	case "sts:AssumeRole", "sts:AssumeRoleWithWebIdentity":
		return assumeRole(call, form)
	case "sts:GetCallerIdentity":
		account := accountOf(call.Key)
		return element("GetCallerIdentityResult", element("Account", account), element("UserId", call.Key),
			element("Arn", "arn:aws:iam::"+account+":user/"+call.Key)), nil
	}
	return nil, &Refusal{400, "InvalidAction", call.Action}
}

func element(name string, content ...string) string {
	return fmt.Sprintf("<%s>%s</%[1]s>", name, strings.Join(content, ""))
}

// Whether a thing with these properties passes the request's filters, whose values have wildcards.
func passes(form url.Values, properties map[string]string) bool {
	for filter := 1; form.Has(fmt.Sprintf("Filter.%d.Name", filter)); filter++ {
		actual, has := properties[form.Get(fmt.Sprintf("Filter.%d.Name", filter))]
		matches := false
		for key := range form {
			if strings.HasPrefix(key, fmt.Sprintf("Filter.%d.Value.", filter)) {
				matched, _ := path.Match(form.Get(key), actual)
				matches = matches || matched
			}
		}
		if !has || !matches {
			return false
		}
	}
	return true
}

// One item to a page, so that a client that reads only the first page is found out.
func page(form url.Values, set string, items []string) string {
	at, _ := strconv.Atoi(form.Get("NextToken"))
	switch {
	case at >= len(items):
		return "<" + set + "/>"
	case at == len(items)-1:
		return element(set, items[at])
	}
	return element(set, items[at]) + element("nextToken", strconv.Itoa(at+1))
}

// A documentation address, which only openTunnel gives a meaning.
func addressOf(id string) string {
	return fmt.Sprintf("192.0.2.%d", 1+slices.Index(slices.Sorted(maps.Keys(current().Instances)), id))
}

func describeInstances(form url.Values) (any, *Refusal) {
	instances, wanted := current().Instances, form.Get("InstanceId.1")
	if _, found := instances[wanted]; wanted != "" && !found {
		return nil, &Refusal{400, "InvalidInstanceID.NotFound", fmt.Sprintf("The instance ID '%s' does not exist", wanted)}
	}
	items := []string{}
	for _, id := range slices.Sorted(maps.Keys(instances)) {
		instance := instances[id]
		state := map[bool]string{false: "running", true: "stopped"}[instance.Stopped]
		properties := map[string]string{"instance-state-name": state}
		for key, value := range instance.Tags {
			properties["tag:"+key] = value
		}
		if (wanted != "" && wanted != id) || !passes(form, properties) {
			continue
		}
		// A second interface comes first, with the same names inside it.
		decoy := element("networkInterfaceSet", element("item", element("subnetId", "subnet-other"), element("privateIpAddress", "192.0.2.250")))
		items = append(items, element("item", element("instancesSet", element("item", decoy, element("instanceId", id),
			element("instanceState", element("name", state)), element("launchTime", "2024-01-01T00:00:00.000Z"),
			element("subnetId", instance.Subnet), element("vpcId", cmp.Or(instance.Vpc, "vpc-1")), element("privateIpAddress", addressOf(id))))))
	}
	return page(form, "reservationSet", items), nil
}

func describeEndpoints(form url.Values) string {
	items, wanted := []string{}, form.Get("InstanceConnectEndpointId.1")
	for _, endpoint := range current().Endpoints {
		if (wanted == "" || wanted == endpoint.Id) && passes(form, map[string]string{"state": "create-complete", "vpc-id": "vpc-1"}) {
			items = append(items, element("item", element("instanceConnectEndpointId", endpoint.Id), element("state", "create-complete"),
				element("dnsName", endpoint.DnsName), element("subnetId", endpoint.Subnet), element("vpcId", "vpc-1")))
		}
	}
	return page(form, "instanceConnectEndpointSet", items)
}
