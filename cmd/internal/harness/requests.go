package harness

import (
	"slices"

	"keelson.io/keelson/deploy/throwaway"
)

// Requests lists all that Keelson has asked of the API server in this scene, by
// the server's own record.
func (s *Scene) Requests() []throwaway.Request {
	s.t.Helper()
	requests, err := s.Cluster.Requests(s.User.Name)
	s.Must(err)
	return requests
}

// Writes lists those of Requests that asked to change something.
func (s *Scene) Writes() []throwaway.Request {
	s.t.Helper()
	return slices.DeleteFunc(s.Requests(), func(r throwaway.Request) bool { return !r.IsWrite() })
}

// WritesDuring runs do and returns the writes that Keelson made meanwhile.
func (s *Scene) WritesDuring(do func()) []throwaway.Request {
	s.t.Helper()
	before := len(s.Writes())
	do()
	return s.Writes()[before:]
}

// WantNoWrites runs do and checks that Keelson wrote nothing meanwhile.
func (s *Scene) WantNoWrites(do func()) {
	s.t.Helper()
	if writes := s.WritesDuring(do); len(writes) > 0 {
		s.t.Fatalf("want no writes, got %q", writes)
	}
}
