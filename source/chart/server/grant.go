package server

import (
	"bytes"
	"crypto/rand"
	"net/http"
	"net/url"
	"sync"
	"time"

	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/chart/internal/static"
)

const grantPrefix = "/grants/"

// Grant serves one chart at path to the holder of token, which opens nothing
// else, until ttl has passed or revoke is called. Only this server honours it.
func (s *Server) Grant(archive *chart.Archive, ttl time.Duration) (path, token string, revoke func()) {
	id, token := rand.Text(), rand.Text()
	s.grants.byID.Store(id, grant{archive, token, time.Now().Add(ttl)})
	expiry := time.AfterFunc(ttl, func() { s.grants.byID.Delete(id) })
	return grantPrefix + id + "/" + url.PathEscape(static.FileName(archive.Name, archive.Version)), token, func() {
		expiry.Stop()
		s.grants.byID.Delete(id)
	}
}

type grants struct{ byID sync.Map }

type grant struct {
	archive *chart.Archive
	token   string
	expires time.Time
}

func (g *grants) serve(w http.ResponseWriter, r *http.Request) {
	stored, _ := g.byID.Load(r.PathValue("id"))
	found, ok := stored.(grant)
	if !ok || !time.Now().Before(found.expires) || !hasToken(r, []byte(found.token)) {
		refuse(w)
		return
	}
	serveBytes(w, r, archiveType, found.archive.Digest, bytes.NewReader(found.archive.Data))
}
