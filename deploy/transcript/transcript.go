// Package transcript reads the commands in a page of the manual, for the tests that run them.
//
// A block marked sh is a script. In one marked console, a line that starts with "$ " is a
// command, and the lines up to the next are what it prints.
package transcript

import (
	"regexp"
	"strings"
)

// Block is a fenced block of a Markdown page.
type Block struct {
	// Heading is that of the second-level section which holds the block.
	Heading        string
	Language, Code string
}

var headingOrBlock = regexp.MustCompile("(?m)^## (.*)$|^```(\\w*)\n((?s).*?)^```$")

// Blocks returns a page's fenced blocks, in order.
func Blocks(page string) []Block {
	var blocks []Block
	heading := ""
	for _, match := range headingOrBlock.FindAllStringSubmatch(page, -1) {
		if match[1] != "" {
			heading = match[1]
		} else {
			blocks = append(blocks, Block{Heading: heading, Language: match[2], Code: match[3]})
		}
	}
	return blocks
}

// Command is one command of a console block, with the output that the page shows.
type Command struct{ Script, Shown string }

// Commands splits a console block.
func (b Block) Commands() []Command {
	var commands []Command
	for _, step := range strings.Split("\n"+b.Code, "\n$ ")[1:] {
		script, shown, _ := strings.Cut(step, "\n")
		commands = append(commands, Command{Script: script, Shown: shown})
	}
	return commands
}

// Matches says whether the whole output is what the page shows. Spacing doesn't count, and "..." stands for any text.
func (c Command) Matches(output string) bool {
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	pattern := regexp.MustCompile(` ?(\\\.){3} ?`).ReplaceAllString(regexp.QuoteMeta(words(c.Shown)), ".*")
	return regexp.MustCompile("^" + pattern + "$").MatchString(words(output))
}
