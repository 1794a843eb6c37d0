package spec

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
)

// minSigningKeyBytes is the length in bytes below which a key could be guessed.
const minSigningKeyBytes = 16

// Trigger starts unattended runs. It has a Schedule or a Webhook.
type Trigger struct {
	Schedule *Schedule
	Webhook  string // its name in the route
	Secret   SigningSecret

	Input   string
	User    User
	Persona string
	Set     map[string]string // values for the file's inputs

	Notify []Receiver // for this trigger's runs alone
}

// SigningSecret is shared with the other end of a webhook.
type SigningSecret struct {
	Text string
	Key  []byte // the base64 after whsec_, decoded; else the bytes of Text
}

// Webhook returns the trigger with that name, or nil.
func (a *Agent) Webhook(name string) *Trigger {
	for _, t := range a.Triggers {
		if t.Webhook == name && name != "" {
			return t
		}
	}
	return nil
}

func (l *loader) readTriggers(v value) {
	for _, item := range v.OneOrMany() {
		o, t := item.Object(), &Trigger{}
		expression, zone, name, secret := o.Get("cron"), o.Get("timezone"), o.Get("webhook"), o.Get("secret")
		switch {
		case expression.IsPresent():
			o.RejectKey("webhook", "`webhook` does not go with `cron`", "make it a trigger of its own")
			o.RejectKey("secret", "`secret` is only for a webhook", "")
			o.Require("input")
			t.Schedule = readSchedule(expression, readTimezone(zone, l.agent.Timezone))
		case name.IsPresent():
			o.RejectKey("timezone", "`timezone` is only for `cron`", "")
			o.Require("secret")
			t.Webhook, t.Secret = l.readWebhookName(name), l.readSigningSecret(secret)
		case o.IsValid():
			item.Fail("a trigger needs `cron` or `webhook`", "")
		}
		l.readTriggerRun(item, o, t)
		t.Notify = l.readReceivers(o.Get("notify"), true)
		l.agent.Triggers = append(l.agent.Triggers, t)
	}
}

func (l *loader) readWebhookName(v value) string {
	name := v.NonEmptyString()
	if strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
		v.Fail("a webhook's name must consist of letters, digits, `-` and `_`", "it is served at /hooks/AGENT/NAME")
	}
	if l.agent.Webhook(name) != nil {
		v.Fail(fmt.Sprintf("the webhook `%s` appears twice", name), "give one of them another name")
	}
	return name
}

// readTriggerRun reads the parameters of the run that t starts, and validates them.
func (l *loader) readTriggerRun(item value, o *object, t *Trigger) {
	t.User, t.Persona, t.Set = readTriggerUser(o.Get("user")), o.Get("persona").NonEmptyString(), map[string]string{}
	for _, e := range o.Get("set").Entries() {
		t.Set[e.Name] = e.Value.String()
	}
	input := o.Get("input")
	template := l.readTemplate(input, personaScope)
	persona, err := l.agent.Persona(t.Persona, t.User)
	if err != nil {
		item.Fail(err.Error(), "give the trigger a `user` and a `persona` available to that user, as in `user: {id: bot, roles: [recruiter]}`")
		return
	}
	inputs, err := l.agent.ParseInputs(t.Set)
	if err != nil {
		item.Fail(strings.ReplaceAll(err.Error(), "--set ", "a value for "), "a trigger sets inputs with `set: {NAME: VALUE}`")
		return
	}
	if template == nil || slices.Contains(template.exprs, nil) {
		return
	}
	if t.Input, err = template.Render(&Env{User: t.User, Persona: persona.Name, Inputs: inputs}); err != nil {
		input.Fail(err.Error(), "")
	} else if strings.TrimSpace(t.Input) == "" {
		input.Fail("`input` is empty", "")
	}
}

func readTriggerUser(v value) User {
	if !v.IsObject() {
		return User{ID: cmp.Or(v.NonEmptyString(), "local")}
	}
	o := v.Object()
	user := User{ID: o.Require("id").NonEmptyString(), Name: o.Get("name").String(), Roles: o.Get("roles").Strings(), Workspace: o.Get("workspace").NonEmptyString()}
	if user.Workspace != "" {
		user.Workspaces = []string{user.Workspace}
	}
	return user
}

func (l *loader) readSigningSecret(v value) SigningSecret {
	const fix = `make one with: echo "whsec_$(openssl rand -base64 32)"`
	text := strings.TrimSpace(v.NonEmptyString())
	secret := SigningSecret{text, []byte(text)}
	if encoded, ok := strings.CutPrefix(text, "whsec_"); ok {
		var err error
		if secret.Key, err = base64.StdEncoding.DecodeString(encoded); err != nil {
			v.Fail("what follows whsec_ must be base64", fix)
		}
	}
	if len(secret.Key) < minSigningKeyBytes {
		v.Fail(fmt.Sprintf("the secret must have at least %d bytes", minSigningKeyBytes), fix)
	}
	l.addSecret(text)
	return secret
}
