package screen

import "testing"

func TestALongCellWrapsAtWordsBelowItself(t *testing.T) {
	for width, want := range map[int]string{
		0:  "  held  deleting it can destroy data\n",
		24: "  held  deleting it can\n        destroy data\n",
		14: "  held  \n    deleting\n    it can\n    destroy\n    data\n",
	} {
		s := Screen{Width: width}
		s.table([][]cell{cells("held", "deleting it can destroy data")})
		if s.String() != want {
			t.Errorf("at width %d: got %q, want %q", width, s.String(), want)
		}
	}
}
