package render

import (
	"cmp"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/winddown-dev/winddown/internal/api"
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
	Help          sarifText `json:"help"`
	HelpURI       string    `json:"helpUri"`
	Configuration struct {
		Level api.Severity `json:"level"`
	} `json:"defaultConfiguration"`
}

type sarifText struct {
	Text string `json:"text"`
}

type sarifResult struct {
	RuleID    string          `json:"ruleId"`
	RuleIndex int             `json:"ruleIndex"`
	Level     api.Severity    `json:"level"`
	Message   sarifText       `json:"message"`
	Locations []sarifLocation `json:"locations"`
	// Related has the other copies, since GitHub shows only the first of several locations.
	Related []sarifLocation `json:"relatedLocations,omitempty"`
	// GitHub tracks an alert by this one key.
	Fingerprints struct {
		Primary string `json:"primaryLocationLineHash"`
	} `json:"partialFingerprints"`
}

type sarifLocation struct {
	Physical struct {
		Artifact struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Region struct {
			StartLine int `json:"startLine"`
		} `json:"region"`
	} `json:"physicalLocation"`
	Logical []sarifName `json:"logicalLocations,omitempty"`
}

type sarifName struct {
	Name string `json:"fullyQualifiedName"`
}

const home = "https://github.com/winddown-dev/winddown"

// sarifEscaper keeps a user's text from reading as a placeholder or a link.
var sarifEscaper = strings.NewReplacer("{", "{{", "}", "}}", "[", `\[`, "]", `\]`)

// GitHub's limits on the results of a run, the characters of a rule's description, and the locations that it shows.
const (
	MostSARIFResults   = 25_000
	longestDescription = 1024
	mostRelated        = 100
)

// SARIF writes findings as SARIF 2.1.0, with all that GitHub's code scanning requires.
func SARIF(w io.Writer, rules []api.Rule, findings []api.Finding) error {
	run := sarifRun{Results: []sarifResult{}}
	run.Tool.Driver.Name, run.Tool.Driver.InformationURI = "winddown", home
	for _, r := range rules {
		rule := sarifRule{ID: r.ID, Short: sarifText{r.Summary}, Full: sarifText{r.Detail}, HelpURI: home + "/blob/main/docs/findings.md#" + r.ID}
		if len(r.Detail) > longestDescription {
			rule.Full = rule.Short
		}
		rule.Help.Text, rule.Configuration.Level = r.Summary+" "+r.Detail+" See "+rule.HelpURI, r.Severity
		run.Tool.Driver.Rules = append(run.Tool.Driver.Rules, rule)
	}
	if len(findings) > MostSARIFResults {
		findings = errorsFirst(findings)[:MostSARIFResults]
	}
	cwd, _ := os.Getwd() // without it, absolute paths stay so
	repeats := map[string]int{}
	for _, f := range findings {
		result := sarifResult{RuleID: f.ID, RuleIndex: slices.IndexFunc(rules, func(r api.Rule) bool { return r.ID == f.ID }), Level: f.Severity}
		result.Locations = []sarifLocation{locationOf(f, cwd)}
		for _, at := range f.AlsoAt[:min(len(f.AlsoAt), mostRelated)] {
			result.Related = append(result.Related, locationOf(api.Finding{File: at.File, Line: at.Line}, cwd))
		}
		result.Related = slices.CompactFunc(result.Related, func(a, b sarifLocation) bool { return a.Physical == b.Physical })
		identity := f.Identity()
		repeats[identity+f.File]++
		result.Fingerprints.Primary = fmt.Sprint(identity, ":", repeats[identity+f.File])
		f.File, f.Line = "", 0
		result.Message.Text = sarifEscaper.Replace(subjectOf(f) + ": " + f.Message + " " + f.Remedy)
		run.Results = append(run.Results, result)
	}
	return JSON(w, sarifLog{Schema: "https://json.schemastore.org/sarif-2.1.0.json", Version: "2.1.0", Runs: []sarifRun{run}})
}

// locationOf makes up a path for a finding that has no file, as GitHub refuses a result without one.
func locationOf(f api.Finding, cwd string) (at sarifLocation) {
	otherwise := "node"
	if f.Pod != "" {
		otherwise = "cluster/" + f.Namespace + "/" + f.Pod
		at.Logical = []sarifName{{strings.TrimSuffix(f.Namespace+"/"+f.Pod+"/"+f.Container, "/")}}
	}
	at.Physical.Artifact.URI, at.Physical.Region.StartLine = uriOf(cmp.Or(f.File, otherwise), cwd), max(1, f.Line)
	return at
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
