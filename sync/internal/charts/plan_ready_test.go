package charts

import (
	"testing"
	"time"

	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/inputs"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/reconcile"
)

// checked is an upgrade that has a minute to become ready.
func checked(fallback int) change {
	return all(valuesEdited, thenOwn("deployed", release.Upgrade), func(f *facts) {
		f.status.Contents.ReadyCheck = &release.ReadyCheck{Within: time.Minute, Fallback: fallback}
	})
}

func unreadyFor(used time.Duration) change {
	return all(did(readHealth), func(f *facts) {
		f.unready = []api.Remark{{Ref: claimRef, What: "unbound"}, {Ref: configRef, What: "CrashLoopBackOff", Failing: true}}
		f.memory.readyClock.used = used
	})
}

func readyFor(steady time.Duration) change {
	return all(did(readHealth), func(f *facts) {
		f.unready, f.memory.readyClock.readySince, f.memory.readyClock.lookedAt = nil, now.Add(-steady), now
	})
}

func unknownToo(f *facts) {
	f.unready = append([]api.Remark{{Ref: claimRef, What: reconcile.UnknownNote + ": forbidden", Failing: true}}, f.unready...)
}

func markedUnready(f *facts) {
	last := len(f.history.revisions) - 1
	f.history.revisions[last].Status, f.history.revisions[last].Unready = "failed", true
	f.status.Failure = "not ready"
	unreadyFor(time.Minute)(f)
}

func TestPlanReadyCheck(t *testing.T) {
	takes := func(s step, text string) outline { return outline{State: stateCheckingReady, Step: s, Text: text} }
	within := func(text string) change { return annotated(api.ReadyWithinAnnotation, text) }
	checkPlans(t, checked(1), []planRow{
		{"health is read first", all(), takes(readHealth, "")},
		{"health is read before the next upgrade", spec(func(s *api.HelmChartSpec) { s.ValuesContent = "a: b" }), takes(readHealth, "")},
		{"all has stayed ready", readyFor(15 * time.Second), takes(markReady, "")},
		{"all is ready for a moment", readyFor(2 * time.Second), outline{State: stateUpToDate}},
		{"a short limit asks for less", all(within("8s"), readyFor(2*time.Second)), takes(markReady, "")},
		{"it became ready just in time", all(unreadyFor(time.Minute), readyFor(time.Second)), outline{State: stateUpToDate}},
		{"time is up, and nothing is known", all(unreadyFor(time.Minute), readyFor(0), unknownToo), outline{State: stateUpToDate}},
		{"time is up, and not all is known", all(unreadyFor(time.Minute), unknownToo), takes(markUnready, "CrashLoopBackOff")},
		{"time is left", unreadyFor(59 * time.Second), outline{State: stateUpToDate}},
		{"time is up", unreadyFor(time.Minute), takes(markUnready, "not ready within 1m0s: ConfigMap apps/settings: CrashLoopBackOff")},
		{"the annotation gives more time", all(within("2m"), unreadyFor(time.Minute)), outline{State: stateUpToDate}},
		{"the annotation lifts the limit", all(within("0s"), unreadyFor(time.Minute)), takes(markReady, "")},
		{"the annotation is no time", within("soon"), outline{State: stateInvalid, Text: "write it as 90s"}},
		{"it is suspended", suspendedInFile, outline{State: stateSuspended}},
		{"a dry run sees no health", func(f *facts) { f.process.mode = reconcile.DryRun }, outline{State: stateUpToDate}},
		{"it failed, and rolls back", all(rollsBack, markedUnready, prepared), deploys(release.Rollback, "revision 2 failed")},
		{
			"it failed, and the next chart is still to be downloaded",
			all(rollsBack, markedUnready, did(reread), spec(func(s *api.HelmChartSpec) { s.Version = "2" })),
			deploys(release.Rollback, "revision 2 failed"),
		},
		{
			"a rollback that is refused holds up no mended upgrade",
			all(rollsBack, markedUnready, prepared, failedAgo(0, &operationError{action: release.Rollback, err: errBoom}),
				spec(func(s *api.HelmChartSpec) { s.ValuesContent = "a: b" })),
			deploys(release.Upgrade, "revision 2 failed"),
		},
		{"it failed, and is not applied again", markedUnready, outline{State: stateStalled, Text: "once its objects are ready"}},
		{"it failed, and a retry is asked for", all(markedUnready, retryAsked, prepared), deploys(release.Upgrade, "revision 2 failed")},
		{"it became ready late", all(markedUnready, readyFor(15*time.Second)), takes(markReady, "")},
		{"it failed, and is ready for a moment", all(markedUnready, readyFor(time.Second)), outline{State: stateStalled, Text: "once its"}},
		{
			"it became ready late under abort", all(aborts, markedUnready, readyFor(time.Minute)),
			outline{State: stateStalled, Text: "failurePolicy is abort"},
		},
		{
			"no revision has ever been ready", all(checked(0), rollsBack, markedUnready),
			outline{State: stateStalled, Text: "once its objects are ready"},
		},
	})
	checkPlans(t, within("1s"), []planRow{
		{"a revision from before the limit is not judged", unreadyFor(time.Hour), outline{State: stateUpToDate}},
	})
}

func TestRollbackSkipsARevisionThatWasNeverReady(t *testing.T) {
	limits := all(rollsBack, annotated(api.ReadyWithinAnnotation, "1m"), annotated(api.HistoryAnnotation, "1"))
	wantEqual(t, 1, newReadyCheck(factsWith(limits, checked(1))).Fallback)
	third := factsWith(limits, checked(1), checked(1))
	wantEqual(t, 3, revisionsToKeep(third))
	markedUnready(third)
	wantEqual(t, 1, decide(third, now).To)
}

func TestOnlyASingleSyncStaysForTheVerdict(t *testing.T) {
	f := factsWith(checked(1), unreadyFor(58*time.Second))
	wantEqual(t, queue.Next{After: 2 * time.Second}, nextReadyCheck(f))
	f.process.mode = reconcile.Once
	wantEqual(t, queue.Soon(2*time.Second), nextReadyCheck(f))
}

func TestAnnotationsOverrideDefaults(t *testing.T) {
	defaults := inputs.Defaults{ReadyWithin: time.Minute, RollBack: true}
	plain := factsWith()
	filled := defaults.Fill(plain.settings, plain.spec.Chart)
	wantEqual(t, defaults, inputs.Defaults{ReadyWithin: filled.ReadyWithin, RollBack: filled.RollBack})
	own := factsWith(annotated(api.ReadyWithinAnnotation, "0s"), annotated(api.RollbackAnnotation, "false"))
	wantEqual(t, own.settings, defaults.Fill(own.settings, own.spec.Chart))
}

func TestReadyClock(t *testing.T) {
	type look struct {
		second   int
		answered bool
	}
	for _, row := range []struct {
		situation    string
		stored, want int
		looks        []look
	}{
		{"steady looks", 0, 10, []look{{0, true}, {5, true}, {10, true}}},
		{"a restart goes on from the record", 30, 35, []look{{900, true}, {905, true}}},
		{"an outage", 0, 10, []look{{0, true}, {5, true}, {10, false}, {14, true}, {19, true}}},
		{"a server that hangs", 0, 5, []look{{0, true}, {5, true}, {45, true}}},
		{"a restart near the end leaves time to catch up", 54, 45, []look{{900, true}}},
		{"a break near the end leaves time to catch up", 54, 45, []look{{0, true}, {5, false}, {300, true}}},
	} {
		t.Run(row.situation, func(t *testing.T) {
			clock := readyClock{version: "of the last revision", used: time.Hour}.resumed("7", time.Duration(row.stored)*time.Second)
			for _, l := range row.looks {
				found := foundNothing
				if l.answered {
					found = foundUnready
				}
				clock = clock.looked(found, time.Minute, now.Add(time.Duration(l.second)*time.Second))
			}
			wantEqual(t, time.Duration(row.want)*time.Second, clock.used)
		})
	}
}

func TestReadinessMustBeUnbroken(t *testing.T) {
	for situation, row := range map[string]struct {
		second finding
		want   time.Duration
	}{
		"it stays ready":      {foundReady, 3 * time.Second},
		"it crashes":          {foundUnready, time.Second},
		"it is lost to sight": {foundNothing, time.Second},
	} {
		t.Run(situation, func(t *testing.T) {
			var clock readyClock
			for i, found := range []finding{foundReady, row.second, foundReady, foundReady} {
				clock = clock.looked(found, time.Minute, now.Add(time.Duration(i)*time.Second))
			}
			wantEqual(t, row.want, clock.readyFor())
		})
	}
}

func TestARevisionThatIsReadyGetsItsVerdict(t *testing.T) {
	wantEqual(t, queue.Next{After: time.Second}, nextReadyCheck(factsWith(checked(1), markedUnready, readyFor(14*time.Second))))
	edited := spec(func(s *api.HelmChartSpec) { s.ValuesContent = "a: b" })
	p, upgradeWaits := planReadyCheck(factsWith(checked(1), edited, readyFor(14*time.Second)), now)
	wantEqual(t, true, upgradeWaits)
	wantEqual(t, queue.Soon(time.Second), p.next)
}

func TestAnObjectThatCouldNotBeComparedIsNoEvidence(t *testing.T) {
	var result reconcile.Result
	result.Unchecked = append(result.Unchecked, configRef)
	wantEqual(t, foundNothing, findingOf(unreadyOf(&result)))
}

func TestOverridden(t *testing.T) {
	manual := all(thenOwn("deployed", release.Rollback), func(f *facts) { f.history.revisions[1].Manual = true })
	for _, row := range []struct {
		situation string
		given     change
		want      bool
	}{
		{"Keelson's own revision", all(), false},
		{"helm rollback", thenCLI("deployed"), true},
		{"keelson rollback", manual, true},
		{"an adopted revision", all(thenCLI("deployed"), annotated(api.AdoptedAnnotation, "2")), false},
		{"helm rollback after adoption", all(thenCLI("deployed"), annotated(api.AdoptedAnnotation, "1")), true},
	} {
		t.Run(row.situation, func(t *testing.T) {
			f := factsWith(row.given)
			f.conclude(planChart(f, now))
			wantEqual(t, stateUpToDate, f.verdict.state)
			wantEqual(t, row.want, f.status.Overridden != "")
		})
	}
}
