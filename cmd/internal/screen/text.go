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
func Wrap(text string, column, indent, width int) string {
	var out strings.Builder
	for i, word := range strings.Split(text, " ") {
		length := utf8.RuneCountInString(word)
		switch {
		case column > indent && word != "" && column+1+length > width:
			out.WriteString("\n" + strings.Repeat(" ", indent))
			column = indent
		case i > 0:
			out.WriteString(" ")
			column++
		}
		out.WriteString(word)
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
