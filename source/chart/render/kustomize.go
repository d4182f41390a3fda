package render

import (
	"context"
	"errors"
	"log"
	"os"

	"keelson.io/keelson/source/internal/kustomize/build"
)

// ErrUnfinished marks a failure that a less busy host might not have: the deadline passed, or the child was killed.
var ErrUnfinished = errors.New("the work was not finished")

type unfinishedError struct{ error }

func (unfinishedError) Is(target error) bool { return target == ErrUnfinished }

// wording says how a kind of job fails. Timeout and memory take their limit as an argument.
type wording struct{ process, timeout, memory, recursion string }

var (
	chartWording = wording{
		process: "the process that rendered the chart",
		timeout: "the chart's templates ran for longer than the limit of %s; " +
			"look for a loop over a huge range, or a lookup that gets no answer",
		memory: "the chart's templates need more memory than the limit of %d MiB; " +
			"look for a loop that grows a list or a string, or a value that calls tpl on itself",
		recursion: "the chart's templates recurse without end; " +
			"look for a template that includes itself, or a value that calls tpl on itself",
	}
	buildWording = wording{
		process:   "the process that built the kustomization",
		timeout:   "the build ran for longer than the limit of %s; split it into several kustomizations, or raise --render-timeout",
		memory:    "the build needs more memory than the limit of %d MiB; split it, and look for patches that copy a value many times",
		recursion: "the build recurses without end; look for an alias or a schema that refers to itself",
	}
)

func (job toChild) wording() wording {
	if job.Build != nil {
		return buildWording
	}
	return chartWording
}

// Kustomize runs a kustomize build within the limits of a rendering.
func (p *Pool) Kustomize(ctx context.Context, job build.Job) (*build.Result, error) {
	result := p.work(ctx, "kustomization "+job.Folder, toChild{Build: &job})
	return result.built, result.err
}

// buildKustomization uses the process's globals, so it runs only in a child.
func buildKustomization(job *build.Job) *build.Result {
	var warnings warningLog
	log.SetFlags(0)
	log.SetOutput(&warnings)
	// Kustomize prints deprecations here. The parent has found those, with their lines, and
	// keeps only the start of the real stream, which must be left for a crash.
	stderr := os.Stderr
	os.Stderr = nil
	defer func() { os.Stderr = stderr }()
	result := build.Run(*job)
	result.Warnings = warnings.sorted()
	return result
}
