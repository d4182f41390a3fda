package screen

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Printable keeps users' text from moving the cursor or changing the terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// Wrap breaks text that starts at a column between its words, and indents the lines after the first.
// Spaces at which it breaks are dropped.
func Wrap(text string, column, indent, width int) string {
	var out strings.Builder
	for text != "" {
		rest := strings.TrimLeft(text, " ")
		word, _, _ := strings.Cut(rest, " ")
		gap, length := text[:len(text)-len(rest)], utf8.RuneCountInString(word)
		text = rest[len(word):]
		column += len(gap)
		if column > indent && word != "" && column+length > width {
			gap, column = "\n"+strings.Repeat(" ", indent), indent
		}
		out.WriteString(gap + word)
		column += length
	}
	return out.String()
}

// Count gives "1 file" or "2 files".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// FirstFew gives "a, b and 3 more" for a list that is longer than most, and otherwise all of it.
func FirstFew(names []string, most int) string {
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// About starts a message with the name of what it is about, unless it starts so already.
func About(name, message string) string {
	if strings.HasPrefix(message, name+":") {
		return message
	}
	return name + ": " + message
}
