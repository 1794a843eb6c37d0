// Package page renders the sample application's web pages, which all share one card layout.
package page

import (
	_ "embed"
	"html/template"
	"net/http"
	"sync"
)

//go:embed page.html
var layout string

var pageTemplate = sync.OnceValue(func() *template.Template { return template.Must(template.New("page").Parse(layout)) })

// A Page is a heading and text, with optional facts and an optional form that posts to the page's own address.
type Page struct {
	Title, Text string
	Done        bool // shows a check mark
	Facts       []Fact
	Legend      string
	Choices     []Choice // posted as "choice"
	Selected    int      // the index in Choices
	Buttons     []Button // posted as "action"; the first is the main one
}

type (
	// A Fact is one labelled row.
	Fact struct{ Label, Value string }
	// A Choice is one radio button.
	Choice struct{ Value, Label, Detail string }
	// A Button submits the form.
	Button struct{ Value, Label string }
)

// Write sends the page. It cannot be framed, which prevents clickjacking.
func (p Page) Write(w http.ResponseWriter, status int) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Referrer-Policy", "same-origin")
	w.WriteHeader(status)
	_ = pageTemplate().Execute(w, p) // fails only if the browser disconnected
}
