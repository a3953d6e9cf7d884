package render

import (
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/winddown-dev/winddown/internal/report"
)

type sarifLog struct {
	Schema  string     `json:"$schema"`
	Version string     `json:"version"`
	Runs    []sarifRun `json:"runs"`
}

type sarifRun struct {
	Tool struct {
		Driver struct {
			Name           string      `json:"name"`
			InformationURI string      `json:"informationUri"`
			Rules          []sarifRule `json:"rules"`
		} `json:"driver"`
	} `json:"tool"`
	Results []sarifResult `json:"results"`
}

type sarifRule struct {
	ID            string    `json:"id"`
	Short         sarifText `json:"shortDescription"`
	Full          sarifText `json:"fullDescription"`
	HelpURI       string    `json:"helpUri"`
	Configuration struct {
		Level report.Severity `json:"level"`
	} `json:"defaultConfiguration"`
}

type sarifText struct {
	Text string `json:"text"`
}

type sarifResult struct {
	RuleID    string          `json:"ruleId"`
	RuleIndex int             `json:"ruleIndex"`
	Level     report.Severity `json:"level"`
	Message   sarifText       `json:"message"`
	Locations []sarifLocation `json:"locations,omitempty"`
}

type sarifLocation struct {
	Physical struct {
		Artifact struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Region struct {
			StartLine int `json:"startLine"`
		} `json:"region,omitzero"`
	} `json:"physicalLocation,omitzero"`
	Logical []sarifName `json:"logicalLocations,omitempty"`
}

type sarifName struct {
	Name string `json:"fullyQualifiedName"`
}

const home = "https://github.com/winddown-dev/winddown"

// sarifEscaper keeps a user's text from reading as a placeholder or a link.
var sarifEscaper = strings.NewReplacer("{", "{{", "}", "}}", "[", `\[`, "]", `\]`)

// SARIF writes findings as SARIF 2.1.0.
func SARIF(w io.Writer, rules []report.Rule, findings []report.Finding) error {
	run := sarifRun{Results: []sarifResult{}}
	run.Tool.Driver.Name, run.Tool.Driver.InformationURI = "winddown", home
	for _, r := range rules {
		rule := sarifRule{ID: r.ID, Short: sarifText{r.Summary}, Full: sarifText{r.Detail}, HelpURI: home + "/blob/main/docs/findings.md#" + r.ID}
		rule.Configuration.Level = r.Severity
		run.Tool.Driver.Rules = append(run.Tool.Driver.Rules, rule)
	}
	cwd, _ := os.Getwd() // without it, absolute paths stay so
	for _, f := range findings {
		result := sarifResult{RuleID: f.ID, RuleIndex: slices.IndexFunc(rules, func(r report.Rule) bool { return r.ID == f.ID }), Level: f.Severity}
		var at sarifLocation
		at.Physical.Artifact.URI, at.Physical.Region.StartLine = uriOf(f.File, cwd), f.Line
		if f.Pod != "" {
			at.Logical = []sarifName{{strings.TrimSuffix(f.Namespace+"/"+f.Pod+"/"+f.Container, "/")}}
		}
		if f.Pod != "" || f.File != "" {
			result.Locations = []sarifLocation{at}
		}
		f.File, f.Line = "", 0
		result.Message.Text = sarifEscaper.Replace(subjectOf(f) + ": " + f.Message + " " + f.Remedy)
		run.Results = append(run.Results, result)
	}
	return JSON(w, sarifLog{Schema: "https://json.schemastore.org/sarif-2.1.0.json", Version: "2.1.0", Runs: []sarifRun{run}})
}

// uriOf is relative where it can be, as code scanning matches it with a checkout.
func uriOf(file, cwd string) string {
	if relative, err := filepath.Rel(cwd, file); err == nil && filepath.IsLocal(relative) {
		file = relative
	}
	uri := url.URL{Path: filepath.ToSlash(strings.TrimPrefix(file, "./"))}
	if filepath.IsAbs(file) {
		uri.Scheme = "file"
	}
	return uri.String()
}
