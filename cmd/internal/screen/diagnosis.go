package screen

import "keelson.io/keelson/cmd/internal/doctor"

const maxFindingsOfCheck = 8

// Diagnosis writes each check's result, and then the findings.
func (s *Screen) Diagnosis(r *doctor.Report) {
	var rows [][]cell
	for _, check := range r.Checks {
		rows = append(rows, []cell{label(string(check.Result)), {text: check.Name}, {check.Note, faint}})
	}
	s.table(rows)
	ofCheck, ofSeverity, hidden := map[string]int{}, map[doctor.Result]int{}, 0
	for _, f := range r.Findings {
		ofSeverity[f.Severity]++
		ofCheck[f.Check]++
		if !s.All && ofCheck[f.Check] > maxFindingsOfCheck {
			hidden++
			continue
		}
		s.line()
		s.line(label(string(f.Severity)), cell{text: ": "}, cell{f.Subject, bold})
		s.line(cell{text: "  " + f.Message})
		for _, detail := range f.Details {
			s.line(cell{"  | ", faint}, cell{text: detail})
		}
		s.line(cell{"  fix: ", green}, cell{text: f.Fix})
	}
	s.line()
	s.more(hidden)
	if len(r.Findings) == 0 {
		s.line(cell{"nothing is wrong", green})
	} else {
		s.line(cell{text: Count(ofSeverity[doctor.Problem], "problem") + ", " + Count(ofSeverity[doctor.Warning], "warning")})
	}
}
