package spec

import (
	"cmp"
	"fmt"
	"net/mail"
	"net/url"
	"slices"
	"strings"
)

// NotificationFormat selects the protocol and the body of a notification.
type NotificationFormat string

// The values of a receiver's `format`. A receiver with `email` has FormatEmail.
const (
	FormatWebhook NotificationFormat = "webhook"
	FormatSlack   NotificationFormat = "slack"
	FormatNtfy    NotificationFormat = "ntfy"
	FormatEmail   NotificationFormat = "email"
)

// Receiver is one destination of `notify`. An entry with several addresses in `email` gives one for each.
type Receiver struct {
	Format NotificationFormat
	URL    string
	Email  string
	Secret SigningSecret // for FormatWebhook
	Token  string        // for FormatNtfy

	Waiting, Finished bool     // the events that it is notified of
	Output            bool     // whether the notification includes the answer
	DelegatedOnly     bool     // of waiting runs, only those with an approval that has a `by` rule
	Workspaces        []string // empty: every workspace
}

// Destination returns URL or Email.
func (r Receiver) Destination() string { return cmp.Or(r.URL, r.Email) }

// SendsEmail reports whether the agent or one of its triggers has a receiver with FormatEmail.
func (a *Agent) SendsEmail() bool {
	isEmail := func(r Receiver) bool { return r.Format == FormatEmail }
	return slices.ContainsFunc(a.Notify, isEmail) ||
		slices.ContainsFunc(a.Triggers, func(t *Trigger) bool { return slices.ContainsFunc(t.Notify, isEmail) })
}

func (l *loader) readReceivers(v value, defaultOutput bool) (receivers []Receiver) {
	for _, item := range v.OneOrMany() {
		o := item.Object()
		r := readReceiverOptions(o, defaultOutput)
		addReceiver := func(at value, noun string) {
			if slices.ContainsFunc(receivers, func(other Receiver) bool { return other.Destination() == r.Destination() }) {
				at.Fail(fmt.Sprintf("this %s appears twice", noun), "keep one entry")
			}
			receivers = append(receivers, r)
		}
		email := o.Get("email")
		if !email.IsPresent() {
			addReceiver(l.readHTTPReceiver(o, &r), "URL")
			continue
		}
		for _, key := range []string{"url", "format", "secret", "token"} {
			o.RejectKey(key, fmt.Sprintf("`%s` does not go with `email`", key), "the mail server is `smtp` in the settings")
		}
		if len(email.OneOrMany()) == 0 {
			email.Fail("`email` is empty", "")
		}
		for _, address := range email.OneOrMany() {
			r.Format, r.Email = FormatEmail, readEmailAddress(address)
			addReceiver(address, "address")
		}
	}
	return receivers
}

func readReceiverOptions(o *object, defaultOutput bool) Receiver {
	events, output := o.Get("events"), o.Get("output")
	r := Receiver{
		Waiting: !events.IsPresent(), Finished: !events.IsPresent(), Output: output.Bool() || defaultOutput && !output.IsPresent(),
		DelegatedOnly: o.Get("delegated").Bool(),
	}
	for _, event := range events.OneOrMany() {
		word := event.OneOf("waiting", "finished")
		r.Waiting, r.Finished = r.Waiting || word == "waiting", r.Finished || word == "finished"
	}
	if len(events.OneOrMany()) == 0 {
		events.Fail("`events` is empty", "leave it out for both waiting and finished")
	}
	workspaces := o.Get("workspaces")
	for _, workspace := range workspaces.OneOrMany() {
		r.Workspaces = append(r.Workspaces, workspace.NonEmptyString())
	}
	if r.Workspaces == nil {
		workspaces.Fail("`workspaces` is empty", "leave it out for every workspace")
	}
	return r
}

// readHTTPReceiver sets the format, URL and credentials of r, and returns the value of `url`.
func (l *loader) readHTTPReceiver(o *object, r *Receiver) value {
	address, token := o.Require("url"), o.Get("token")
	r.URL, r.Format = l.readURL(address), cmp.Or(NotificationFormat(o.Get("format").OneOf("webhook", "slack", "ntfy")), FormatWebhook)
	if r.Format == FormatWebhook {
		r.Secret = l.readSigningSecret(o.Require("secret"))
	} else {
		o.RejectKey("secret", fmt.Sprintf("`secret` does not go with `format: %s`", r.Format), "only `format: webhook` is signed")
		l.addSecret(r.URL) // the URL is the credential
	}
	if r.Format != FormatNtfy {
		o.RejectKey("token", "`token` is only for `format: ntfy`", "")
		return address
	}
	if u, _ := url.Parse(r.URL); r.URL != "" && strings.Trim(u.Path, "/") == "" {
		address.Fail("an ntfy URL must end with a topic", "as in https://ntfy.example.com/approvals")
	}
	r.URL, r.Token = strings.TrimRight(r.URL, "/"), strings.TrimSpace(token.NonEmptyString())
	l.addSecret(r.Token)
	return address
}

func readEmailAddress(v value) string {
	text := strings.TrimSpace(v.NonEmptyString())
	if _, err := mail.ParseAddress(text); err != nil {
		v.Fail("`email` must be an address, such as managers@example.com", "write several addresses as a list")
	}
	return text
}
