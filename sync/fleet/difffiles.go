package fleet

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"keelson.io/keelson/source/snapshot"
)

func byPath(s *snapshot.Snapshot) map[string]snapshot.File {
	files := make(map[string]snapshot.File, len(s.Files))
	for _, file := range s.Files {
		files[file.Path] = *file
	}
	return files
}

// fileEdits gives the orders that change, and the unreadable files that go.
func fileEdits(before, after *snapshot.Snapshot) []Edit {
	var edits []Edit
	old := byPath(before)
	for _, file := range after.Files {
		was := old[file.Path]
		switch {
		case file.State == snapshot.Untargeted:
		case file.Suspended && !was.Suspended:
			edits = append(edits, Edit{Action: Suspended, Path: file.Path})
		case !file.Suspended && was.Suspended:
			edits = append(edits, Edit{Action: Resumed, Path: file.Path})
		case file.Retry != was.Retry && file.Retry != "":
			edits = append(edits, Edit{Action: Retried, Path: file.Path})
		}
	}
	now := byPath(after)
	for _, file := range before.Files {
		// A file that can't be read, as with no age key, has no objects in which the change would show.
		if file.State != snapshot.Broken || after.Hides(file.Path) {
			continue
		}
		switch now[file.Path].State {
		case "":
			edits = append(edits, Edit{Action: Removed, Path: file.Path})
		case snapshot.Untargeted:
			edits = append(edits, Edit{Action: Untargeted, Path: file.Path})
		}
	}
	for _, pattern := range after.Approved {
		if !slices.Contains(before.Approved, pattern) {
			edits = append(edits, Edit{Action: Approved, Object: pattern})
		}
	}
	return edits
}

// placeInText matches the line and column of a place that a cause names, such as "a.yaml:3:1".
var placeInText = regexp.MustCompile(`(\.\w+)(:\d+)+`)

// faultEdits gives the faults that are new, and those of a file that has changed and can't be read.
// A fault that has only moved to another line is not new.
func faultEdits(before, after *outcome) (edits []Edit) {
	keyOf := func(f snapshot.Fault) [2]string {
		return [2]string{f.File, placeInText.ReplaceAllString(f.Cause, "$1")}
	}
	known := map[[2]string]int{}
	for _, fault := range before.Findings {
		if !fault.Warning {
			known[keyOf(fault)]++
		}
	}
	old, now := byPath(before.Snapshot), byPath(after.Snapshot)
	for _, fault := range after.Findings {
		if fault.Warning {
			continue
		}
		known[keyOf(fault)]--
		file := now[fault.File]
		if known[keyOf(fault)] < 0 || file.State == snapshot.Broken && file.Checksum != old[fault.File].Checksum {
			edits = append(edits, Edit{Action: Broken, Path: fault.File, Detail: fault.Error()})
		}
	}
	return edits
}

// macEdits finds, with no key, the SOPS files whose values have changed under the same MAC.
func macEdits(before, after *snapshot.Snapshot) (edits []Edit) {
	known := map[string][]snapshot.MAC{}
	for _, mac := range macsOf(before) {
		known[mac.Ciphertext] = append(known[mac.Ciphertext], mac)
	}
	for _, mac := range macsOf(after) {
		old := known[mac.Ciphertext]
		if len(old) > 0 && !slices.ContainsFunc(old, func(was snapshot.MAC) bool { return was.Values == mac.Values }) {
			fault := snapshot.Fault{File: mac.File, Cause: "its values have changed and its SOPS MAC has not, so it was edited without sops",
				Hint: "edit it only with sops or, if this undoes such an edit, also run sops rotate on it"}
			edits = append(edits, Edit{Action: Broken, Path: mac.File, Detail: fault.Error()})
		}
	}
	return edits
}

func macsOf(s *snapshot.Snapshot) []snapshot.MAC {
	macs := slices.Clone(s.MACs)
	for _, file := range s.Files {
		macs = append(macs, file.MACs...)
	}
	return macs
}

// encryptedEdits compares ciphertexts, with an edit for each encrypted file.
func encryptedEdits(before, after *snapshot.Snapshot) (edits []Edit) {
	old, next := encryptedKeys(before), encryptedKeys(after)
	either := maps.Clone(old)
	maps.Copy(either, next)
	states, lines := byPath(after), map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(either)) {
		file, key, _ := strings.Cut(name, ": ")
		switch {
		case old[name] == next[name], states[file].State == snapshot.Broken:
		case old[name] == "":
			lines[file] += "added " + key + "\n"
		case next[name] == "":
			lines[file] += "removed " + key + "\n"
		default:
			lines[file] += "changed " + key + "\n"
		}
	}
	for file, detail := range lines {
		edits = append(edits, Edit{Action: Encrypted, Path: file, Detail: detail})
	}
	return edits
}

func encryptedKeys(s *snapshot.Snapshot) map[string]string {
	keys := map[string]string{}
	maps.Copy(keys, s.Encrypted)
	for _, file := range s.Files {
		maps.Copy(keys, file.Encrypted)
	}
	return keys
}
