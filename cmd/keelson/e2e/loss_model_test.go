package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
)

var (
	lossHistories = flag.Int("loss.histories", 4, "how many histories TestNothingIsLostBySlips plays")
	lossSeed      = flag.Uint64("loss.seed", 1, "the seed of the first history")
)

const stepsPerHistory = 8

// history is one operator's random series of changes, each followed by a sync.
type history struct {
	s        *harness.Scene
	binary   string
	chartURL string
	proxy    *faultProxy
	random   *rand.Rand
	intent   *intent
	oracle   *lossOracle
	// steps tells what has happened, for the failure's message.
	steps []string
}

// A change does something to the intent or the cluster, and says what.
type change func(*history) string

var scaling = []change{(*history).setReplicas, (*history).setReplicas, (*history).scaleByHand, (*history).resize}

// themes are groups of changes. A history draws from two of them only, so that it goes deep into those.
var themes = [][]change{
	{(*history).editValue, (*history).dropOrRestore, (*history).dropOrRestore},
	{(*history).move, (*history).move, (*history).rename},
	{(*history).slipOrMend, (*history).slipOrMend, (*history).dropOrRestore},
	scaling,
	{(*history).switchServiceType, (*history).switchField},
}

func drawn[T any](h *history, choices []T) T { return choices[h.random.IntN(len(choices))] }

func (h *history) anyOwner() string {
	return drawn(h, []string{h.intent.files[0], h.intent.files[1], inRelease})
}

func (h *history) editValue() string {
	h.intent.value++
	return "edit the values"
}

func (h *history) dropOrRestore() string {
	o := drawn(h, modelObjects)
	if _, stated := h.intent.owner[o]; stated {
		delete(h.intent.owner, o)
		return "drop " + string(o)
	}
	h.intent.owner[o] = h.anyOwner()
	return fmt.Sprintf("put %s back, in %s", o, h.intent.owner[o])
}

func (h *history) move() string {
	o := drawn(h, modelObjects)
	h.intent.owner[o] = h.anyOwner()
	return fmt.Sprintf("move %s to %s", o, h.intent.owner[o])
}

func (h *history) rename() string {
	w, i := h.intent, h.random.IntN(2)
	old, next := w.files[i], "x"+w.files[i]
	h.s.Rename(old, next)
	w.files[i] = next
	for _, o := range w.objectsOf(old) {
		w.owner[o] = next
	}
	if w.slip != nil && w.slip.owner == old {
		w.slip.owner = next
	}
	return "rename " + old + " to " + next
}

func (h *history) slipOrMend() string {
	if h.intent.slip != nil {
		h.intent.slip = nil
		return "mend the slip"
	}
	owner, slips := h.anyOwner(), fileSlips
	if owner == inRelease {
		slips = chartSlips
	}
	made := drawn(h, slips)
	made.owner = owner
	h.intent.slip = &made
	return made.name + " in " + owner
}

func (h *history) setReplicas() string {
	h.intent.replicas = h.random.IntN(4)
	return fmt.Sprintf("state %d replicas (0 is none)", h.intent.replicas)
}

func (h *history) scaleByHand() string {
	if !h.s.Exists("statefulset", "db") {
		return "look for the StatefulSet"
	}
	replicas := 1 + h.random.IntN(3)
	h.s.Patch("statefulset", "db", fmt.Sprintf("{spec: {replicas: %d}}", replicas))
	h.oracle.last = h.oracle.observe() // What a person deletes is not Keelson's loss.
	return fmt.Sprintf("scale to %d by hand", replicas)
}

func (h *history) resize() string {
	h.intent.gigabytes++
	return "resize the claim template"
}

func (h *history) switchServiceType() string {
	h.intent.clusterIP = !h.intent.clusterIP
	return fmt.Sprint("make the Service a ClusterIP: ", h.intent.clusterIP)
}

func (h *history) switchField() string {
	h.intent.fieldDropped = !h.intent.fieldDropped
	return fmt.Sprint("drop the CRD's second field: ", h.intent.fieldDropped)
}

// approveOne says yes to one of the holds that the status shows, if it shows any.
func (h *history) approveOne() (approved bool) {
	var held []string
	for _, record := range slices.Concat(h.s.Records("manifest"), h.s.Records("release")) {
		held = append(held, strings.Fields(h.s.FieldOf(&record, "{.status.held[*].id}"))...)
	}
	if len(held) == 0 {
		return false
	}
	slices.Sort(held)
	id := drawn(h, held)
	h.s.Exec(h.binary, "approve", id).WantExit(0)
	h.steps = append(h.steps, "approve "+id)
	for _, o := range modelObjects {
		kind, name := o.kindAndName()
		if id == h.s.Expand(kind+"/$NS/"+name) || id == h.s.Expand(string(o)) {
			h.oracle.noteApproval(o, h.intent)
		}
	}
	return true
}

// sync runs a sync to its end, at times after one that is killed in mid-write.
func (h *history) sync() error {
	h.intent.save(h.s, h.chartURL)
	args := []string{"sync", "--prune-removed", "--prune-delay=1ms"}
	if writes := 1 + h.random.Int64N(30); writes <= 6 {
		h.steps = append(h.steps, fmt.Sprintf("a sync is killed after %d writes", writes))
		doomed := h.s.Start(h.binary, args...)
		doomed.KillOn(h.proxy.freezeAfter(writes, doomed.PID()))
		h.proxy.freezeAfter(-1, 0)
	}
	h.steps = append(h.steps, "sync")
	if result := h.s.Exec(h.binary, args...); result.Exit > 1 {
		return fmt.Errorf("the sync could not run: %s", result.Stderr)
	}
	return h.oracle.judge(h.intent)
}

// playHistory returns the first fault that the oracle finds, with the steps that led to it.
func playHistory(t *testing.T, binary string, hasUndo bool, themes [][]change, seed uint64) error {
	s := harness.New(t)
	h := &history{s: s, binary: binary, proxy: startFaultProxy(t, s, seed), random: rand.New(rand.NewPCG(seed, 2))}
	h.chartURL = s.Chart("app", "1.0.0", harness.Files{"values.yaml": `objects: ""`, "templates/all.yaml": "{{ .Values.objects }}"}).Publish()
	h.oracle = &lossOracle{s: s, hasUndo: hasUndo, agreed: map[asset]bool{}, approved: map[modelObject]bool{}}
	h.intent = &intent{files: [2]string{"a.yaml", "b.yaml"}, owner: map[modelObject]string{}, gigabytes: 1}
	h.intent.replicas, h.intent.waiting = drawn(h, []int{0, 3}), h.random.IntN(3) == 0
	for _, o := range modelObjects {
		h.intent.owner[o] = h.anyOwner()
	}
	h.steps = []string{fmt.Sprintf("start with %+v", *h.intent)}
	defer h.cleanUp()

	possible := slices.Concat(drawn(h, themes), drawn(h, themes))
	err := h.sync()
	for step := 0; step < stepsPerHistory && err == nil; step++ {
		// Most approvals are carried out at once. After the others, the operator has second thoughts.
		if h.random.IntN(2) == 0 && h.approveOne() && h.random.IntN(4) > 0 {
			err = h.sync()
			continue
		}
		for range 1 + h.random.IntN(2) {
			h.steps = append(h.steps, drawn(h, possible)(h))
		}
		err = h.sync()
	}
	if err != nil {
		return fmt.Errorf("%w\nafter, with -loss.seed=%d:\n  %s", err, seed, strings.Join(h.steps, "\n  "))
	}
	t.Log(strings.Join(h.steps[1:], "; "))
	return nil
}

// cleanUp removes what would slow the cluster down, or use up its node ports, over many histories.
func (h *history) cleanUp() {
	for _, o := range []modelObject{modelStatefulSet, modelService, modelCRD} {
		if h.s.Exists(o.kindAndName()) {
			h.s.Delete(o.kindAndName())
		}
	}
	// Each later sync would list these, in all namespaces.
	for _, chart := range h.s.List("helmchart", "") {
		h.s.Patch("helmchart", chart.GetName(), "{metadata: {finalizers: null}}")
	}
	for _, kind := range []string{"helmchart", "secret", "pvc"} {
		for _, left := range h.s.List(kind, "") {
			if left.GetDeletionTimestamp() == nil {
				h.s.Delete(kind, left.GetName())
			}
		}
	}
}

// TestNothingIsLostBySlips plays random histories of edits, slips, moves, approvals and kills.
func TestNothingIsLostBySlips(t *testing.T) {
	t.Parallel()
	for i := range uint64(*lossHistories) {
		seed := *lossSeed + i
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			if err := playHistory(t, harness.Binary(t), true, themes, seed); err != nil {
				t.Error(err)
			}
		})
	}
}
