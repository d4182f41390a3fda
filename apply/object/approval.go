package object

import (
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strings"
)

// A step names one loss of one object: a digest of the object's UID and the reason,
// and then one of each thing that would go with it. An approval is "ID%step".
const (
	// stepSeparator is in no object's name.
	stepSeparator = "%"
	digestLength  = 8
	// maxStepItems bounds a step's length. More things than that share one digest.
	maxStepItems = 100
)

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return base64.RawURLEncoding.EncodeToString(sum[:])[:digestLength]
}

// Step names the step that a person is asked about. head tells it from all other
// steps, and items are the things that it would lose.
func Step(head string, items ...string) string {
	items = slices.Sorted(slices.Values(items))
	if len(items) > maxStepItems {
		items = []string{digest(items...)}
	}
	step := digest(head)
	for _, item := range items {
		step += "." + digest(item)
	}
	return step
}

// Approval is a yes to one hold. A hold that an earlier Keelson recorded has no step, and is known by its reason.
func Approval(id, step, reason string) string {
	if step == "" {
		step = Step(reason)
	}
	return id + stepSeparator + step
}

// ApprovedID returns the ID that an approval is about, and whether it is bound to a step.
func ApprovedID(approval string) (id string, bound bool) {
	id, _, bound = strings.Cut(approval, stepSeparator)
	return id, bound
}

// Covers reports whether one of the approvals is for this step, or for the same step when it would have lost more.
func Covers(approvals []string, id, step, reason string) bool {
	asked := strings.Split(step, ".")
	return slices.ContainsFunc(approvals, func(approval string) bool {
		approvedID, approvedStep, _ := strings.Cut(approval, stepSeparator)
		if approvedID != id {
			return false
		}
		given := strings.Split(approvedStep, ".")
		unseen := func(part string) bool { return !slices.Contains(given, part) }
		return approvedStep == Step(reason) || step != "" && !slices.ContainsFunc(asked, unseen)
	})
}
