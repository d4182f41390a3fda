package git

// Board is the former name of StatusRepo.
//
// Deprecated: Use StatusRepo.
type Board = StatusRepo

// NewBoard is the former name of NewStatusRepo.
//
// Deprecated: Use NewStatusRepo.
func NewBoard(url string, auth Auth) (*StatusRepo, error) { return NewStatusRepo(url, auth) }
