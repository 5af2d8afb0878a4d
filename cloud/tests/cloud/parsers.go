// Reads a JSON list of {format, text}, parses each text with the library that the consumers of that format use,
// and prints a JSON list of what they found.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"

	"gopkg.in/gcfg.v1"
	yamlv2 "gopkg.in/yaml.v2"
	k8syaml "sigs.k8s.io/yaml"
)

// gcfg needs a struct. It fails on a name that is not here.
type settings struct {
	Global struct {
		ClusterID      string   `gcfg:"cluster-id"`
		AuthURL        string   `gcfg:"auth-url"`
		TenantID       string   `gcfg:"tenant-id"`
		UserDomainName string   `gcfg:"user-domain-name"`
		EndpointType   string   `gcfg:"os-endpoint-type"`
		TokenURL       string   `gcfg:"token-url"`
		ProjectID      string   `gcfg:"project-id"`
		NetworkName    string   `gcfg:"network-name"`
		SubnetworkName string   `gcfg:"subnetwork-name"`
		NodeTags       []string `gcfg:"node-tags"`
		Multizone      bool
		Username       string
		Password       string
		Region         string
	}
	VirtualCenter map[string]*struct{ User, Password, Datacenters string }
}

// yaml.v2 makes maps that JSON cannot print.
func printable(value interface{}) interface{} {
	fields, isMap := value.(map[interface{}]interface{})
	if !isMap {
		return value
	}
	result := map[string]interface{}{}
	for key, field := range fields {
		result[key.(string)] = printable(field)
	}
	return result
}

func parse(format, text string) (value interface{}, err error) {
	switch format {
	case "gcfg":
		value = &settings{}
		err = gcfg.ReadStringInto(value, text)
	case "yaml.v2":
		err = yamlv2.Unmarshal([]byte(text), &value)
	case "k8s-yaml":
		err = k8syaml.Unmarshal([]byte(text), &value)
	case "json":
		err = json.Unmarshal([]byte(text), &value)
	default:
		err = fmt.Errorf("unknown format")
	}
	return printable(value), err
}

func main() {
	var files []struct{ Format, Text string }
	if err := json.NewDecoder(os.Stdin).Decode(&files); err != nil {
		log.Fatal(err)
	}
	var values []interface{}
	for _, file := range files {
		value, err := parse(file.Format, file.Text)
		if err != nil {
			log.Fatalf("%s: %v in %q", file.Format, err, file.Text)
		}
		values = append(values, value)
	}
	if err := json.NewEncoder(os.Stdout).Encode(values); err != nil {
		log.Fatal(err)
	}
}
