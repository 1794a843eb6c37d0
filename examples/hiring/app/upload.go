package app

import (
	"encoding/json"
	"fmt"
	"net/http"
)

const maxUploadBytes = 5 << 20

// uploadResume adds the part "file" of a multipart form to the user's resumes. cv.openapi.yaml describes it.
func (a *App) uploadResume(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxUploadBytes)
	file, header, err := r.FormFile("file")
	if err != nil {
		http.Error(w, fmt.Sprintf(`the form needs a part "file" of at most %d MiB`, maxUploadBytes>>20), http.StatusBadRequest)
		return
	}
	defer file.Close()
	a.mu.Lock()
	defer a.mu.Unlock()
	profile := a.getProfile(getContextUser(r.Context()))
	uploaded := resume{len(profile.resumes) + 1, header.Filename, fmt.Sprintf("An uploaded file of %d bytes.", header.Size), a.currentTime()}
	profile.resumes = append(profile.resumes, uploaded)
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(uploaded) // fails only if the client has disconnected
}
