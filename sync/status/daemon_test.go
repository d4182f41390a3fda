package status

import (
	"testing"
	"time"
)

func TestAnOldViewIsAProblem(t *testing.T) {
	view := DaemonView{Checked: time.Now()}
	for age, want := range map[time.Duration]int{11 * time.Minute: 0, 21 * time.Minute: 1} {
		if got := view.problemsAt(view.Checked.Add(age)); len(got) != want {
			t.Errorf("after %s: got %q", age, got)
		}
	}
}
