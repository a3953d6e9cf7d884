package api

// Input says what a plan leaves out of the files that it was given.
type Input struct {
	// BrokenFiles have a manifest that could not be planned.
	BrokenFiles []string `json:"brokenFiles,omitempty"`
	// PassedOver counts the files of directories that were not planned.
	PassedOver map[FileKind]int `json:"passedOver,omitempty"`
	Unseen     []Unseen         `json:"unseen,omitempty"`
	// KnownFindings are in the baseline, and IgnoredFindings were named by --ignore.
	KnownFindings   int `json:"knownFindings,omitempty"`
	IgnoredFindings int `json:"ignoredFindings,omitempty"`
}

// FileKind is why a file was passed over.
type FileKind string

// The kinds of file.
const (
	TemplateFile FileKind = "template"
	PatchFile    FileKind = "patch"
	HiddenFile   FileKind = "hidden"
	ExcludedFile FileKind = "excluded"
	OtherFile    FileKind = "other"
)

// Unseen is something that makes or changes pods in a way that the files do not show.
type Unseen struct {
	// Kind is an object's kind, "chart", "kustomization" or "injected sidecar".
	Kind string `json:"kind"`
	Name string `json:"name"`
	File string `json:"file"`
	Line int    `json:"line,omitempty"`
	// Remedy says how to plan it.
	Remedy string `json:"remedy"`
}
