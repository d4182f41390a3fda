package monitor

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"keelson.io/keelson/sync/status"
)

// dependentReport has a release that fails, and what waits for it.
func dependentReport() *status.Report {
	item := func(name, label, message, change string, minutesAgo time.Duration, needs ...string) status.Item {
		at := time.Now().Add(-minutesAgo * time.Minute)
		return status.Item{Name: name, Label: label, Message: message, Changed: at, DependsOn: needs, Objects: 3,
			History: []status.Event{{Time: at, State: "applied", Message: change}}}
	}
	file := func(item status.Item) status.File {
		return status.File{Item: item, Source: "git", Path: strings.TrimPrefix(item.Name, "git:")}
	}
	commit := status.Event{Time: time.Now().Add(-5 * time.Minute), Revision: newCommit, Author: "release-bot", Subject: "Upgrade the database"}
	return &status.Report{Instance: "keelson", Summary: "2 files, 3 releases: 1 failing, 1 waiting, 3 ready", Problems: []string{},
		Disagreements: []status.Disagreement{},
		Sources: []status.Source{{Name: "git", Location: "https://git.example.com/shop.git", Revision: newCommit,
			Changed: commit.Time, History: []status.Event{commit}}},
		Files: []status.File{
			file(item("git:storage.yaml", "ready", "", "3 created", 3000)),
			file(item("git:ingress.yaml", "ready", "", "1 updated", 90)),
		},
		Releases: []status.Release{
			{Chart: "postgres", Version: "16.4.0", Revision: 7, Item: item("shop/db", "failing",
				"StatefulSet shop/db: pod db-0: CrashLoopBackOff", "upgraded to revision 7", 4, "file git:storage.yaml")},
			{Chart: "web", Version: "2.1.0", Revision: 3, Item: item("shop/web", "waiting",
				"waiting for HelmChart shop/db to be ready", "upgraded to revision 3", 200, "HelmChart shop/db", "file git:ingress.yaml")},
			{Chart: "traefik", Version: "34.2.1", Revision: 1, File: "git:ingress.yaml",
				Item: item("kube-system/traefik", "ready", "", "installed", 4000)},
		}}
}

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
	b.wait(`document.querySelector("#trouble .name").textContent`, strings.NewReplacer("\n", "\ufffd", "\u202e", "\ufffd").Replace(hostile))
	b.eval(`document.querySelectorAll("summary").forEach((s) => s.click())`)
	b.wait(`document.querySelectorAll("details[open]").length`, "5")
	b.wait(`document.querySelectorAll("body img, body script").length`, "1")
	b.wait(texts("#trouble details:first-child h3"), "Problems,Held,Not ready,Edited by hand,Warnings,Depends on,About,History")
	b.call("Emulation.setDeviceMetricsOverride", params{"width": 380, "height": 700, "deviceScaleFactor": 1, "mobile": false}, nil)
	b.wait(`document.documentElement.scrollWidth <= innerWidth`, "true")

	t.Log("it follows changes, and what was opened stays open")
	next := hostileReport()
	next.Healthy, next.Releases[0].Label, next.Releases[0].Message = true, "ready", "better now"
	for i := range 500 {
		name := fmt.Sprintf("file-%03d.yaml", i)
		next.Files = append(next.Files, status.File{Item: status.Item{Name: name, Label: "ready"}, Source: hostile, Path: name})
	}
	s.report.Store(next)
	s.Changed()
	b.wait(verdict, "Healthy")
	b.wait(`document.querySelector("#releases details[open] .message").textContent`, "better now")
	b.wait(`document.querySelector("#files p").textContent`, "and 300 more; filter to find them")
	b.eval(`document.querySelector("#filter").focus()`)
	b.call("Input.insertText", params{"text": "File-499"}, nil)
	b.wait(names, "file-499.yaml")

	t.Log("it names its cluster, and shows trouble, dependencies and history")
	s.report.Store(dependentReport())
	s.Changed()
	b.wait(`document.title`, "edge-7 \u00b7 Not healthy \u00b7 Keelson")
	b.wait(texts("#subject"), "edge-7")
	b.click(`#graph [title^="HelmChart shop/db"]`)
	b.wait(texts("#history .name"), "shop/db")
	b.eval(`document.querySelector("#filter").select()`)
	b.call("Input.insertText", params{"text": " "}, nil)
	b.wait(texts("section:first-of-type .name"), "shop/db,shop/web")
	b.wait(texts("#history .name"), "shop/db,git,ingress.yaml,shop/web,storage.yaml,kube-system/traefik")
	b.wait(texts("#history .change:nth-child(2) .facts"), "94c78bac895d Upgrade the database \u00b7 release-bot")
	b.wait(`[...document.querySelectorAll("#graph button")].map((n) => n.firstChild.textContent + " " + n.offsetLeft / 252)`,
		"kube-system/traefik 0,storage.yaml 0,ingress.yaml 1,shop/db 1,shop/web 2")
	b.wait(`document.querySelectorAll("#graph path").length`, "4")
	b.wait(`document.documentElement.scrollWidth <= innerWidth`, "true")

	t.Log("a cycle, and a dependency that does not exist, are drawn too")
	next = dependentReport()
	next.Files[0].DependsOn = []string{"HelmChart shop/web", "file git:typo.yaml"}
	s.report.Store(next)
	s.Changed()
	b.wait(`document.querySelectorAll("#graph path").length`, "6")
	b.wait(texts(`#graph [title="file git:typo.yaml"] small`), "file \u00b7 missing")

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

	b.wantOnlyRequestsTo(s.address)
	if got := b.eval(`document.body.innerHTML = "<b>markup</b>"`); got != "TypeError" {
		t.Errorf("the policy let a string become markup: %s", got)
	}
}
