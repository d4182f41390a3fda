package snapshot

import "testing"

func TestMentionsFindsWholeWordsOnly(t *testing.T) {
	f := &File{Text: []byte("kind: ConfigMap\nname: web-2\nother: \"db\"\nweb")}
	for word, want := range map[string]bool{
		"ConfigMap": true, "web-2": true, "db": true, "web": true, "Config": false, "eb-2": false, "2": false, "": false,
	} {
		if got := f.Mentions(word); got != want {
			t.Errorf("%q: got %v", word, got)
		}
	}
}
