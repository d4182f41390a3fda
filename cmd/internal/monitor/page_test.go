package monitor

import (
	"fmt"
	"strings"
	"testing"

	"keelson.io/keelson/sync/status"
)

func TestPageInChromium(t *testing.T) {
	token := writeToken(t, "sesame")
	s, b := serve(t, "127.0.0.1:0", token), openBrowser(t)
	b.call("Page.navigate", params{"url": "http://me:sesame@" + s.address + "/"}, nil)
	const (
		verdict = `document.querySelector("h1").textContent`
		link    = `document.querySelector("#link").className`
		names   = `[...document.querySelectorAll("#files .name")].map((n) => n.textContent)`
	)
	b.wait(verdict, "Not healthy")

	t.Log("hostile text stays text")
	b.wait(names, strings.NewReplacer("\n", "\ufffd", "\u202e", "\ufffd").Replace(hostile))
	b.eval(`document.querySelectorAll("summary").forEach((s) => s.click())`)
	b.wait(`document.querySelectorAll("details[open]").length`, "5")
	b.wait(`document.querySelectorAll("body img, body script").length`, "1")
	b.wait(`[...document.querySelectorAll("#releases h3")].map((n) => n.textContent)`,
		"Problems,Held,Not ready,Edited by hand,Warnings,Depends on,About,History")
	b.call("Emulation.setDeviceMetricsOverride", params{"width": 380, "height": 700, "deviceScaleFactor": 1, "mobile": false}, nil)
	b.wait(`document.documentElement.scrollWidth <= innerWidth`, "true")

	t.Log("it follows changes, and what was opened stays open")
	next := hostileReport()
	next.Healthy, next.Releases[0].Message = true, "better now"
	for i := range 500 {
		name := fmt.Sprintf("file-%03d.yaml", i)
		next.Files = append(next.Files, status.File{Item: status.Item{Name: name, Label: "ready"}, Source: hostile, Path: name})
	}
	s.report.Store(next)
	s.Changed()
	b.wait(verdict, "Healthy")
	b.wait(`document.querySelector("#releases details[open] .message").textContent`, "better now")
	b.wait(`document.querySelector("#files p").textContent`, "and 301 more; filter to find them")
	b.eval(`document.querySelector("#filter").focus()`)
	b.call("Input.insertText", params{"text": "File-499"}, nil)
	b.wait(names, "file-499.yaml")

	for scheme, want := range map[string]string{"light": "rgb(245, 246, 248)", "dark": "rgb(16, 19, 24)"} {
		b.call("Emulation.setEmulatedMedia", params{"features": []params{{"name": "prefers-color-scheme", "value": scheme}}}, nil)
		b.wait(`getComputedStyle(document.body).backgroundColor`, want)
	}

	t.Log("it says when the daemon has gone, and finds it again")
	s.stop()
	b.wait(link, "bad")
	serve(t, s.address, token)
	b.wait(verdict, "Not healthy")
	b.wait(link, "good")

	if len(b.requested) == 0 || len(b.complaints) > 0 {
		t.Errorf("after %d requests the browser said %q", len(b.requested), b.complaints)
	}
	for _, address := range b.requested {
		if !strings.HasPrefix(strings.Replace(address, "me:sesame@", "", 1), "http://"+s.address+"/") {
			t.Errorf("the page asked for %s", address)
		}
	}
	if got := b.eval(`document.body.innerHTML = "<b>markup</b>"`); got != "TypeError" {
		t.Errorf("the policy let a string become markup: %s", got)
	}
}
